#include "devhal/trace.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <memory>
#include <thread>
#include <vector>

#include "arguments.h"
#include "devhal/detail/frontend.h"
#include "devhal/error.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

/// The `with` block that `trace_range` returns. It may be entered again, within itself, and by
/// several threads at once.
struct RangeBlock {
  struct Entry {
    std::thread::id thread;
    std::shared_ptr<TraceRange> range;
  };

  void enter() { open.push_back({std::this_thread::get_id(), std::make_shared<TraceRange>(name)}); }

  /// A generator may leave on another thread than it entered on.
  void leave() {
    if (open.empty()) throw ValueError("trace_range: this block is not open");
    const auto own =
        std::ranges::find(open.rbegin(), open.rend(), std::this_thread::get_id(), &Entry::thread);
    open.erase(std::prev(own != open.rend() ? own.base() : open.end()));
  }

  std::string name;
  std::vector<Entry> open;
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
      .def("__enter__", &RangeBlock::enter)
      .def("__exit__", [](RangeBlock& self, const nb::args& /*exception*/) { self.leave(); });
  module.def(
      "trace_range",
      [](Annotated<"str"> name) { return RangeBlock{as_text("trace_range", "name", name), {}}; },
      "name"_a,
      "Name a `with` block in the timeline that `trace` records.\n\n"
      "It shows on the thread's track, or in a launched function on the stream's.");
}

}  // namespace devhal::python
