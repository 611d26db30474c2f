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
  module.def(
      "peak_live", [](const nb::bytes& packed) { return detail::peak_live(unpack(packed)); },
      "events"_a, "The most bytes that packed allocation events have live at once.");
  module.def(
      "replay",
      [](const nb::bytes& packed, const Changes& changes, bool simulated,
         Annotated<"collections.abc.Callable[[int], object]"> progress) {
        const auto result = detail::replay(unpack(packed), parse_settings(changes), simulated,
                                           [&](std::size_t events) { progress(events); });
        return std::pair(result.peak_reserved, result.seconds);
      },
      "events"_a, "changes"_a, "simulated"_a, "progress"_a,
      "Play packed allocation events on a new pool. Returns its peak, and the seconds taken.");
}

void bind_settings(nb::module_& module) {
  module.def(
      "configure",
      [](const Changes& changes, std::optional<Device> device) {
        configure(parse_settings(changes), device);
      },
      "changes"_a, "device"_a.none(), "Apply pairs of a key and its text to a device, or to all.");
  module.def(
      "check_settings", [](const Changes& changes) { parse_settings(changes); }, "changes"_a,
      "Raise ValueError unless each pair is a key and a valid text for it.");
  module.def(
      "parse_limit",
      [](const std::string& text) { return parse_settings({{"memory_limit", text}}).memory_limit; },
      "text"_a, "The bytes of a limit, or None if it is a share of the device.");
  module.def(
      "parse_cores",
      [](const std::string& text) {
        return parse_settings({{"cpu_affinity", text}}).cpu_affinity.value_or(std::vector<int>());
      },
      "text"_a, "The cores in text such as '0-3,8', in that order.");
}

void bind_snapshots(nb::module_& module) {
  module.def("memory_snapshot", &memory_snapshot, "device"_a.none(),
             "A snapshot of one pool or of all, as JSON.");
  module.def(
      "save_memory_snapshot",
      [](const nb::bytes& path, std::optional<Device> device) {
        save_memory_snapshot({path.c_str(), path.size()}, device);
      },
      "path"_a, "device"_a.none(), "Write a snapshot of one pool or of all to a file.");
  module.def(
      "check_writable",
      [](const nb::bytes& path) {
        try {
          detail::replaceable_file({path.c_str(), path.size()});
        } catch (const std::system_error& error) {
          throw ValueError(error.code().message());
        }
      },
      "path"_a, "Raise ValueError, with the reason, unless a file could be written there.");
}

}  // namespace

void bind_memory(nb::module_& module) {
  nb::class_<MemoryStats>(module, "MemoryStats", "A pool's statistics, in bytes.")
      .def_ro("allocated", &MemoryStats::allocated, "In live blocks.")
      .def_ro("pending", &MemoryStats::pending, "Freed, but still used by queued work.")
      .def_ro("idle", &MemoryStats::idle, "Ready for reuse.")
      .def_ro("reserved", &MemoryStats::reserved, "All that the pool holds.")
      .def_ro("peak_allocated", &MemoryStats::peak_allocated, "Since the last reset.")
      .def_ro("peak_reserved", &MemoryStats::peak_reserved, "Since the last reset.")
      .def_ro("limit", &MemoryStats::limit, "The most that the pool will reserve.")
      .def_ro("page_size", &MemoryStats::page_size, "0 until the device has been opened.");

  module.def("memory_stats", &memory_stats, "device"_a, "The pool's statistics. It opens nothing.");
  module.def("memory_summary", &memory_summary, "device"_a, "The pool's statistics as a table.");
  module.def(
      "memory_segments",
      [](Device device) {
        std::vector<std::pair<std::uintptr_t, std::size_t>> pairs;
        for (const auto& [address, bytes] : memory_segments(device)) {
          pairs.emplace_back(address, bytes);
        }
        return pairs;
      },
      "device"_a, "The address and size of each run of memory that the pool holds.");
  module.def(
      "memory_info",
      [](Device device) {
        const MemoryInfo info = memory_info(device);
        return std::pair(info.free, info.total);
      },
      "device"_a, "The free and total bytes, as the driver sees them. It opens the device.");
  module.def("reset_peak_allocated", &reset_peak_allocated, "device"_a,
             "Set the peak of the allocated bytes to their current value.");
  module.def("reset_peak_reserved", &reset_peak_reserved, "device"_a,
             "Set the peak of the reserved bytes to their current value.");

  bind_snapshots(module);
  bind_settings(module);
  bind_replay(module);
}

}  // namespace devhal::python
