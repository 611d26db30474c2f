#pragma once

#include <atomic>
#include <vector>

#include "core/driver.h"
#include "core/point.h"
#include "devhal/device.h"

// The devices that are open.

namespace devhal::detail {

class DeviceState;

/// Whether any device with a vendor's driver has been opened.
inline constinit std::atomic<bool> accelerator_is_open{false};

/// Opens the device if need be. Throws ValueError if it does not exist.
DeviceState& open_device(Device device);
/// Null if the device has not been opened.
DeviceState* find_device(Device device);
std::vector<DeviceState*> open_devices();
/// The latest point of every stream that may have work left.
std::vector<Point> work_in_flight();

/// The device whose streams run another's ops: cpu(0) for pinned and shared memory.
inline Device compute_device(Device device) {
  return device.is_host() && device.type() != DeviceType::cpu ? Device() : device;
}

/// The driver of a type that has devices, and their count. Throws ValueError otherwise.
std::pair<Driver*, Driver::DeviceCount> require_driver(DeviceType type);
/// The driver, if the device's id is below its count. Throws ValueError otherwise.
Driver& require_counted(Device device);

}  // namespace devhal::detail
