#pragma once

#include <span>

#include "core/driver.h"

namespace devhal::detail {

/// Null if this build has no driver for the type. Drivers are never destroyed.
Driver* find_driver(DeviceType type);

/// The types that have a driver.
std::span<const DeviceType> driver_types();

}  // namespace devhal::detail
