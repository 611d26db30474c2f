#pragma once

#include <memory>

#include "core/driver.h"
#include "drivers/opencl/device.h"

namespace devhal::detail::opencl {

std::unique_ptr<Queue> create_queue(OpenDevice& device, int priority);
/// Takes a reference to an in-order `cl_command_queue` of the device's context.
std::unique_ptr<Queue> borrow_queue(OpenDevice& device, std::uintptr_t handle);

}  // namespace devhal::detail::opencl
