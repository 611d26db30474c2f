#include "runtime/registry.h"

#include <mutex>

#include "base/text.h"
#include "drivers/table.h"
#include "runtime/blocks.h"
#include "runtime/exit.h"
#include "runtime/settings.h"

namespace devhal::detail {
namespace {

/// The accelerator that supplies pinned memory. It opens none that the program is not using,
/// unless the program is using none.
DeviceState* choose_pinner(int id) {
  const auto pins = [](DeviceState& state) { return state.backend().pinned_memory() != nullptr; };
  std::vector<Device> candidates = {current_device()};
  for (const DeviceState* state : open_devices()) candidates.push_back(state->device());
  for_each_driver([&](DeviceType type, const Driver& driver) {
    if (!driver.counting_spoils_forks()) candidates.emplace_back(type, id);
  });
  for (const Device candidate : candidates) {
    if (candidate.is_host()) continue;
    Driver* driver = find_driver(candidate.type());
    if (driver == nullptr || candidate.id() >= driver->enumerate().count) continue;
    if (DeviceState& state = open_device(candidate); !state.inherited() && pins(state))
      return &state;
  }
  return nullptr;
}

}  // namespace

DeviceState& open_new_device(Device device) {
  const bool pinned = device.type() == DeviceType::cpu_pinned;
  DeviceState* const host = compute_device(device) != device ? &open_device(Device()) : nullptr;
  DeviceState* const pinner = pinned ? choose_pinner(device.id()) : nullptr;

  const Unlocked unlocked;
  const std::lock_guard opening(root().settings_mutex);
  if (DeviceState* raced = find_device(device)) return *raced;
  const Settings settings = settings_for(device);
  apply_process_settings(settings);
  apply_startup_settings(settings);
  OpenDevice* state = nullptr;
  if (host != nullptr) {
    MemorySource& memory = !pinned             ? root().sharing->host_memory()
                           : pinner != nullptr ? *pinner->backend().pinned_memory()
                                               : host->memory();
    state = new OpenDevice(device, *host, pinner, memory, pool_settings(device, settings));
  } else {
    // Any id names a logical CPU device.
    Driver& driver = require_counted(device.is_host() ? Device() : device);
    state = new OpenDevice(device, driver.open(device.id()), pool_settings(device, settings));
  }
  state->pool_owner = make_pool_owner(*state);
  state->checks_hazards = settings.hazards == Hazards::check;
  notify_all(&Observer::configured, device, settings);
  register_exit_handler();
  add_device(*state);
  return *state;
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
