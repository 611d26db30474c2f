#pragma once

#include <memory>

#include "core/driver.h"

namespace devhal::detail::cuda {

/// NVIDIA GPUs, through the driver API and each device's primary context.
std::unique_ptr<Driver> make_driver();

}  // namespace devhal::detail::cuda
