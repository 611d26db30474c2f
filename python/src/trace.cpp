#include "devhal/trace.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <vector>

#include "arguments.h"
#include "call_site.h"
#include "devhal/detail/frontend.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

/// The `with` block that `trace_range` returns. It may be entered again, within itself, and by
/// several threads or tasks at once.
struct RangeBlock {
  struct Entry {
    std::uint64_t range;  ///< 0 if no trace is on.
    std::uint64_t outer;
  };

  void enter() {
    const std::uint64_t outer = running_range();
    const Entry entry = open.emplace_back(Entry{detail::begin_range(name, outer), outer});
    if (entry.range != 0) set_running_range(entry.range);
  }

  /// A generator may leave out of order, or on another thread. The task that entered then keeps the
  /// number of a range that has ended, which takes in no more work.
  void leave() {
    if (open.empty()) return;
    const std::uint64_t running = running_range();
    const auto own = std::ranges::find(open.rbegin(), open.rend(), running, &Entry::range);
    const auto place = std::prev(own != open.rend() ? own.base() : open.end());
    const Entry entry = *place;
    open.erase(place);
    detail::end_range(entry.range);
    if (entry.range != 0 && entry.range == running) set_running_range(entry.outer);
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
  nb::class_<Trace>(module, "Recording",
                    "A trace that is on, or has been; `devhal.trace` wraps it.")
      .def(
          "__init__",
          [](Trace* self, const nb::bytes& path, nb::handle limit) {
            new (self) Trace(std::string(path.c_str(), path.size()), limit_from(limit));
          },
          "path"_a, "limit"_a.none(), "Start to record, in at most `limit` of memory.")
      .def("stop", &Trace::stop, "timeout"_a.none(),
           "Wait up to `timeout` seconds for the queued work, and write the file.")
      .def_prop_ro(
          "summary",
          [](const Trace& self) { return nb::bytes(self.summary().data(), self.summary().size()); },
          "The summary in UTF-8. Empty until `stop`.")
      .def_prop_ro("dropped", &Trace::dropped, "How many events are missing from the file.");

  nb::class_<RangeBlock>(module, "Range", "What `trace_range` returns, for use in `with`.")
      .def("__enter__", &RangeBlock::enter, "Begin the range.")
      .def(
          "__exit__", [](RangeBlock& self, const nb::args& /*exception*/) { self.leave(); },
          "exception"_a, "End the range.");
  module.def(
      "trace_range",
      [](Annotated<"str"> name) { return RangeBlock{as_text("trace_range", "name", name), {}}; },
      "name"_a,
      "Name a `with` block in the timeline that `trace` records.\n\n"
      "It shows on the thread's track, or in a launched function on the stream's. Each\n"
      "stream also shows, as `NAME (work)`, the span of the work that this thread or asyncio\n"
      "task queues in the block. That includes the work of tasks that start in the block.\n\n"
      "A range must begin and end within one trace; with no trace on, it does nothing. Ranges\n"
      "that do not nest, such as those of interleaved tasks, are drawn on further rows.");
}

}  // namespace devhal::python
