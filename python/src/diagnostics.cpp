#include "devhal/diagnostics.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "devhal/settings.h"

namespace devhal::python {

using namespace nb::literals;

void bind_diagnostics(nb::module_& module) {
  module.def(
      "op_cache_info",
      [] {
        const OpCacheInfo info = op_cache_info();
        return std::tuple(info.size, info.capacity, info.hits, info.misses, info.evictions);
      },
      "The op cache's size, capacity, hits, misses and evictions.");
  module.def(
      "last_error", []()->Returned<"str | None"> {
        const std::optional<std::string> text = last_error();
        if (!text) return nb::object(nb::none());
        return nb::steal(PyUnicode_DecodeUTF8(text->data(), std::ssize(*text), "replace"));
      },
      "The message of the latest error, of the process or of this thread as `err_msg_mode` says.\n"
      "\nNone if there has been none. Reading it does not clear it.\n\n"
      "Queued work that fails counts for the process as soon as the failure is known, and for a\n"
      "thread when one of that thread's waits raises it. Argument checks that the Python package\n"
      "makes by itself are not recorded. An exception always carries its own call's message.");
  module.def(
      "configure_before_start",
      [](const std::vector<std::pair<std::string, std::string>>& changes, Device device) {
        Settings settings;
        for (const auto& [key, text] : changes) settings.set(key, text);
        configure_before_start(settings, device.type());
      },
      "changes"_a, "device"_a,
      "Apply settings, as pairs of key and text, that must precede the first use of a device's "
      "driver.");
}

}  // namespace devhal::python
