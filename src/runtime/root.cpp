#include "runtime/root.h"

#include "base/lifecycle.h"

namespace devhal::detail {

Root& root() {
  static auto* const state = new Root;
  return *state;
}

namespace {
HeldAcrossFork root_across_fork(root().devices_mutex);
}

DeviceState* find_device_slowly(Device device) {
  const std::lock_guard lock(root().devices_mutex);
  const auto entry = root().devices.find(device);
  return entry == root().devices.end() ? nullptr : entry->second;
}

void add_device(DeviceState& state) {
  const Device device = state.device();
  if (!device.is_host()) Root::has_accelerator = true;
  const std::lock_guard lock(root().devices_mutex);
  root().devices[device] = &state;
  if (auto* slot = shortcut_to(device)) slot->store(&state, std::memory_order_release);
}

std::vector<DeviceState*> open_devices() {
  std::vector<DeviceState*> states;
  const std::lock_guard lock(root().devices_mutex);
  states.reserve(root().devices.size());
  for (const auto& [device, state] : root().devices) states.push_back(state);
  return states;
}

std::vector<StreamState*> all_streams() {
  std::vector<StreamState*> streams;
  for (DeviceState* device : open_devices()) {
    for (StreamState* stream : streams_of(*device).all()) streams.push_back(stream);
  }
  return streams;
}

std::vector<Point> work_in_flight() {
  std::vector<Point> points;
  for (StreamState* stream : all_streams()) {
    if (const Point point = latest(*stream); !point.peek()) points.push_back(point);
  }
  return points;
}

}  // namespace devhal::detail
