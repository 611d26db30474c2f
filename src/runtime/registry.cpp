#include "runtime/registry.h"

#include <array>
#include <map>
#include <mutex>

#include "base/fork.h"
#include "base/text.h"
#include "drivers/table.h"
#include "runtime/exit.h"
#include "runtime/fork.h"
#include "runtime/op_settings.h"
#include "runtime/settings.h"
#include "sharing/sharing.h"
#include "stream/device_state.h"
#include "stream/stream_state.h"

namespace devhal::detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<Device, DeviceState*> devices;
};

Registry& registry() {
  static auto* const state = new Registry;
  return *state;
}

const HeldAcrossFork held_across_fork(registry().mutex);
[[maybe_unused]] const bool watching_forks = watch_forks();

/// Finds devices with small ids without a lock. Null for the rest.
std::atomic<DeviceState*>* shortcut(Device device) {
  static constinit std::array<std::array<std::atomic<DeviceState*>, 16>, 9> table{};
  const auto type = static_cast<std::size_t>(device.type());
  const auto id = static_cast<std::size_t>(device.id());
  return type < table.size() && id < table[0].size() ? &table[type][id] : nullptr;
}

/// The accelerator that supplies pinned memory. It opens none that the program is not using,
/// unless the program is using none.
DeviceState* choose_pinner(int id) {
  const auto pins = [](DeviceState& state) { return state.backend().pinned_memory() != nullptr; };
  std::vector<Device> candidates = {current_device()};
  for (const DeviceState* state : open_devices()) candidates.push_back(state->device());
  for (const DeviceType type : driver_types()) {
    if (!find_driver(type)->counting_spoils_forks()) candidates.emplace_back(type, id);
  }
  for (const Device candidate : candidates) {
    if (candidate.is_host()) continue;
    Driver* driver = find_driver(candidate.type());
    if (driver == nullptr || candidate.id() >= driver->enumerate().count) continue;
    if (DeviceState& state = open_device(candidate); !state.inherited() && pins(state))
      return &state;
  }
  return nullptr;
}

[[gnu::noinline]] DeviceState& open_new(Device device) {
  const bool pinned = device.type() == DeviceType::cpu_pinned;
  DeviceState* const host = compute_device(device) != device ? &open_device(Device()) : nullptr;
  DeviceState* const pinner = pinned ? choose_pinner(device.id()) : nullptr;

  const Unlocked unlocked;
  const std::lock_guard opening(settings_mutex());
  if (DeviceState* raced = find_device(device)) return *raced;
  const Settings settings = settings_for(device);
  apply_op_settings(settings);
  DeviceState* state = nullptr;
  if (host != nullptr) {
    MemorySource& memory = !pinned             ? shared_host_memory()
                           : pinner != nullptr ? *pinner->backend().pinned_memory()
                                               : host->memory();
    state = new DeviceState(device, *host, pinner, memory, pool_settings(device, settings));
  } else {
    // Any id names a logical CPU device.
    Driver& driver = require_counted(device.is_host() ? Device() : device);
    if (settings.threads) driver.set_threads(*settings.threads);
    state = new DeviceState(device, driver.open(device.id()), pool_settings(device, settings));
  }
  races::set_hazards(*state, settings.hazards.value_or(Hazards::order));
  register_exit_handler();
  if (!device.is_host()) accelerator_is_open = true;
  const std::lock_guard lock(registry().mutex);
  registry().devices[device] = state;
  if (auto* slot = shortcut(device)) slot->store(state, std::memory_order_release);
  return *state;
}

}  // namespace

DeviceState* find_device(Device device) {
  if (const auto* slot = shortcut(device)) return slot->load(std::memory_order_acquire);
  const std::lock_guard lock(registry().mutex);
  const auto entry = registry().devices.find(device);
  return entry == registry().devices.end() ? nullptr : entry->second;
}

DeviceState& open_device(Device device) {
  DeviceState* state = find_device(device);
  return state != nullptr ? *state : open_new(device);
}

std::vector<DeviceState*> open_devices() {
  std::vector<DeviceState*> states;
  const std::lock_guard lock(registry().mutex);
  states.reserve(registry().devices.size());
  for (const auto& [device, state] : registry().devices) states.push_back(state);
  return states;
}

std::vector<Point> work_in_flight() {
  std::vector<Point> points;
  for (DeviceState* device : open_devices()) {
    for (StreamState* stream : device->streams()) {
      if (const Point point = latest(*stream); !point.peek()) points.push_back(point);
    }
  }
  return points;
}

std::pair<Driver*, Driver::DeviceCount> require_driver(DeviceType type) {
  const Device device = compute_device(type);
  Driver* driver = find_driver(device.type());
  Driver::DeviceCount counted = driver != nullptr
                                    ? driver->enumerate()
                                    : Driver::DeviceCount{0, "this build has no driver for it"};
  if (counted.count == 0) {
    throw ValueError(concat(device.target(), " is not available: ", counted.note));
  }
  return {driver, std::move(counted)};
}

Driver& require_counted(Device device) {
  const auto [driver, counted] = require_driver(device.type());
  if (device.id() >= counted.count) {
    throw ValueError(concat(device.str(), " does not exist: this machine has ", counted.count, " ",
                            device.target(), counted.count == 1 ? " device" : " devices",
                            counted.note.empty() ? "" : " (" + counted.note + ")"));
  }
  return *driver;
}

}  // namespace devhal::detail
