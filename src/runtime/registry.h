#pragma once

#include <utility>

#include "runtime/root.h"

// Opening devices.

namespace devhal::detail {

DeviceState& open_new_device(Device device);
/// Opens the device if need be. Throws ValueError if it does not exist.
inline DeviceState& open_device(Device device) {
  DeviceState* state = find_device(device);
  return state != nullptr ? *state : open_new_device(device);
}

/// The device whose streams run another's ops: cpu(0) for pinned and shared memory.
inline Device compute_device(Device device) {
  return device.is_host() && device.type() != DeviceType::cpu ? Device() : device;
}

/// The driver of a type that has devices, and their count. Throws ValueError otherwise.
std::pair<Driver*, Driver::DeviceCount> require_driver(DeviceType type);
/// The driver, if the device's id is below its count. Throws ValueError otherwise.
Driver& require_counted(Device device);

}  // namespace devhal::detail
