#pragma once

#include "drivers/ascend/chip.h"

namespace devhal::detail::ascend {

std::unique_ptr<Queue> create_queue(Chip& chip);
/// Throws ValueError if the handle is plainly no stream.
std::unique_ptr<Queue> borrow_queue(Chip& chip, std::uintptr_t handle);

}  // namespace devhal::detail::ascend
