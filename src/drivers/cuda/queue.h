#pragma once

#include <memory>

#include "core/driver.h"
#include "drivers/cuda/gpu.h"

namespace devhal::detail::cuda {

/// A new stream, which is not ordered with the legacy default stream.
std::unique_ptr<Queue> create_queue(Gpu& gpu, int priority);
/// Someone else's stream. Throws ValueError if the handle is none of this device's.
std::unique_ptr<Queue> borrow_queue(Gpu& gpu, std::uintptr_t handle);

}  // namespace devhal::detail::cuda
