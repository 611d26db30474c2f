#include "devhal/trace.h"

#include <nanobind/stl/optional.h>

#include <memory>
#include <vector>

#include "arguments.h"
#include "devhal/detail/frontend.h"
#include "devhal/error.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

/// The `with` block that `trace_range` returns. It may be entered again, and within itself.
struct RangeBlock {
  std::string name;
  std::vector<std::shared_ptr<TraceRange>> open;
};

std::size_t limit_from(nb::handle text) {
  return text.is_none() ? Trace::kDefaultLimit
                        : detail::parse_size("trace: limit", as_text("trace", "limit", text));
}

}  // namespace

void bind_trace(nb::module_& module) {
  nb::class_<Trace>(module, "Recording")
      .def(
          "__init__",
          [](Trace* self, const nb::bytes& path, nb::handle limit) {
            new (self) Trace(std::string(path.c_str(), path.size()), limit_from(limit));
          },
          "path"_a, "limit"_a.none())
      .def("stop", &Trace::stop, "timeout"_a.none())
      .def_prop_ro(
          "summary",
          [](const Trace& self) { return nb::bytes(self.summary().data(), self.summary().size()); })
      .def_prop_ro("dropped", &Trace::dropped);

  nb::class_<RangeBlock>(module, "Range", "What `trace_range` returns, for use in `with`.")
      .def("__enter__",
           [](RangeBlock& self) { self.open.push_back(std::make_shared<TraceRange>(self.name)); })
      .def("__exit__", [](RangeBlock& self, const nb::args& /*exception*/) {
        if (self.open.empty()) throw ValueError("trace_range: this block is not open");
        self.open.pop_back();
      });
  module.def(
      "trace_range",
      [](Annotated<"str"> name) { return RangeBlock{as_text("trace_range", "name", name), {}}; },
      "name"_a,
      "Name a `with` block in the timeline that `trace` records.\n\n"
      "It shows on the thread's track, or in a launched function on the stream's.");
}

}  // namespace devhal::python
