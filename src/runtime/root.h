#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "devhal/settings.h"
#include "runtime/stream_table.h"

namespace devhal::detail {

/// What the runtime needs of shared memory, which is a layer above it.
struct Sharing {
  /// Where the pools of `cpu_shared` get their memory.
  MemorySource& (*host_memory)();
  BlockRef (*allocate)(DeviceState& device, std::size_t bytes, Timeline* stream,
                       Readiness readiness);
  /// Returns to their pools the blocks that other processes have finished with.
  void (*collect)();
};

/// The state of the runtime as a whole. It is never destroyed, since streams' threads may outlive
/// static destructors. The drivers are in drivers/table.h, and the participants in forks and exit
/// in base/lifecycle.h.
struct Root {
  /// Held while a device opens, so that it misses no setting. Take it with the front end unlocked.
  std::mutex settings_mutex;
  Settings chosen_everywhere;
  std::map<Device, Settings> chosen_by_device;

  std::mutex devices_mutex;
  std::map<Device, DeviceState*> devices;

  const Sharing* sharing = nullptr;  ///< Set as the library loads.

  /// Finds the devices with small ids without a lock.
  static inline constinit std::array<std::array<std::atomic<DeviceState*>, 16>, 9> shortcuts{};
  /// Whether any device with a vendor's driver has been opened.
  static inline constinit std::atomic<bool> has_accelerator{false};
};

Root& root();

/// Null for a device that has none.
inline std::atomic<DeviceState*>* shortcut_to(Device device) {
  const auto type = static_cast<std::size_t>(device.type());
  const auto id = static_cast<std::size_t>(device.id());
  const bool small = type < Root::shortcuts.size() && id < Root::shortcuts[0].size();
  return small ? &Root::shortcuts[type][id] : nullptr;
}

DeviceState* find_device_slowly(Device device);
/// Null if the device has not been opened.
inline DeviceState* find_device(Device device) {
  const auto* slot = shortcut_to(device);
  return slot != nullptr ? slot->load(std::memory_order_acquire) : find_device_slowly(device);
}
void add_device(DeviceState& state);
std::vector<DeviceState*> open_devices();

/// The streams of all devices that are open or still draining.
std::vector<StreamState*> all_streams();
/// The latest point of every stream that may have work left.
std::vector<Point> work_in_flight();

}  // namespace devhal::detail
