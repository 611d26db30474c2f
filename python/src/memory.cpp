#include "devhal/memory.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <system_error>

#include "arguments.h"
#include "devhal/detail/files.h"
#include "devhal/detail/replay.h"
#include "devhal/error.h"
#include "devhal/settings.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

using Changes = std::vector<std::pair<std::string, std::string>>;

Settings parse_settings(const Changes& changes) {
  Settings settings;
  for (const auto& [key, text] : changes) settings.set(key, text);
  return settings;
}

/// The events in `packed`, which holds two 64-bit numbers for each.
std::vector<detail::AllocationEvent> unpack(const nb::bytes& packed) {
  std::vector<detail::AllocationEvent> events(packed.size() / sizeof(detail::AllocationEvent));
  if (!events.empty()) std::memcpy(events.data(), packed.data(), events.size() * sizeof(events[0]));
  return events;
}

void bind_replay(nb::module_& module) {
  module.def("peak_live",
             [](const nb::bytes& packed) { return detail::peak_live(unpack(packed)); });
  module.def("check_settings", [](const Changes& changes) { parse_settings(changes); });
  module.def("replay", [](const nb::bytes& packed, const Changes& changes, bool simulated,
                          Annotated<"collections.abc.Callable[[int], object]"> progress) {
    const auto result = detail::replay(unpack(packed), parse_settings(changes), simulated,
                                       [&](std::size_t events) { progress(events); });
    return std::pair(result.peak_reserved, result.seconds);
  });
}

}  // namespace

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
  module.def("memory_snapshot", &memory_snapshot, "device"_a.none());
  module.def(
      "save_memory_snapshot",
      [](const nb::bytes& path, std::optional<Device> device) {
        save_memory_snapshot({path.c_str(), path.size()}, device);
      },
      "path"_a, "device"_a.none());
  module.def("check_writable", [](const nb::bytes& path) {
    try {
      detail::replaceable_file({path.c_str(), path.size()});
    } catch (const std::system_error& error) {
      throw ValueError(error.code().message());
    }
  });
  module.def("reset_peak_allocated", &reset_peak_allocated);
  module.def("reset_peak_reserved", &reset_peak_reserved);

  module.def(
      "configure",
      [](const Changes& changes, std::optional<Device> device) {
        configure(parse_settings(changes), device);
      },
      "changes"_a, "device"_a.none());
  bind_replay(module);
}

}  // namespace devhal::python
