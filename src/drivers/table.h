#pragma once

#include <span>

#include "core/driver.h"

namespace devhal::detail {

/// One kind of device.
struct DeviceKind {
  DeviceType type;
  const char* name;     ///< As in "gpu:1".
  const char* target;   ///< MindSpore's name.
  Driver* (*driver)();  ///< Null for a kind that is only memory, whose ops run on cpu(0).
};

std::span<const DeviceKind> device_kinds();

/// Null if the type has no driver. Drivers are never destroyed.
Driver* find_driver(DeviceType type);

/// Calls `visit(type, driver)` for every driver.
template <class Visit>
void for_each_driver(Visit visit) {
  for (const DeviceKind& kind : device_kinds()) {
    if (kind.driver != nullptr) visit(kind.type, *kind.driver());
  }
}

}  // namespace devhal::detail
