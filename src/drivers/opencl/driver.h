#pragma once

#include <memory>

#include "core/driver.h"

namespace devhal::detail::opencl {

/// The devices of every OpenCL platform, through the system's loader.
std::unique_ptr<Driver> make_driver();

}  // namespace devhal::detail::opencl
