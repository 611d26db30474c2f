#pragma once

#include <vector>

#include "standins/common/memory.h"
#include "standins/cuda/user_kernel.h"

// Runs a user's kernel on the host, with a fiber for each CUDA thread of a block.
// The threads run in changing order, so a missing barrier changes the result. Pointers are checked
// at the launch, not at each access.

namespace standin::cuda {

/// One word for each parameter of a kernel.
using UserArguments = std::vector<unsigned long long>;

/// Replaces each device pointer with the host's address of its bytes. Throws Misuse for one that is
/// misaligned or that `device` may not use. An access beyond mapped memory then crashes.
UserArguments for_host(const UserKernel& kernel, UserArguments arguments, int device, Lease& lease);

/// Call it without the lock. Throws Misuse at a barrier or shuffle that not all threads meet.
void run_grid(const UserKernel& kernel, Dim grid, Dim block, const UserArguments& arguments);

}  // namespace standin::cuda
