#include "devhal/memory.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "devhal/settings.h"

namespace devhal::python {

using namespace nb::literals;

void bind_memory(nb::module_& module) {
  nb::class_<MemoryStats>(module, "MemoryStats")
      .def_ro("allocated", &MemoryStats::allocated)
      .def_ro("pending", &MemoryStats::pending)
      .def_ro("idle", &MemoryStats::idle)
      .def_ro("reserved", &MemoryStats::reserved)
      .def_ro("peak_allocated", &MemoryStats::peak_allocated)
      .def_ro("peak_reserved", &MemoryStats::peak_reserved)
      .def_ro("page_size", &MemoryStats::page_size);

  module.def("memory_stats", &memory_stats);
  module.def("memory_summary", &memory_summary);
  module.def("memory_segments", [](Device device) {
    std::vector<std::pair<std::uintptr_t, std::size_t>> pairs;
    for (const auto& [address, bytes] : memory_segments(device)) pairs.emplace_back(address, bytes);
    return pairs;
  });
  module.def("memory_info", [](Device device) {
    const MemoryInfo info = memory_info(device);
    return std::pair(info.free, info.total);
  });
  module.def("reset_peak_allocated", &reset_peak_allocated);
  module.def("reset_peak_reserved", &reset_peak_reserved);

  module.def(
      "configure",
      [](const std::vector<std::pair<std::string, std::string>>& changes,
         std::optional<Device> device) {
        Settings settings;
        for (const auto& [key, text] : changes) settings.set(key, text);
        configure(settings, device);
      },
      "changes"_a, "device"_a.none());
}

}  // namespace devhal::python
