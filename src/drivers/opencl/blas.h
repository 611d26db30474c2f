#pragma once

#include "core/driver.h"
#include "drivers/opencl/context.h"
#include "drivers/opencl/events.h"
#include "drivers/opencl/memory.h"

// Large products of float32 and float64, through CLBlast.

namespace devhal::detail::opencl::blas {

/// Whether the kernel is of that kind. Loads nothing.
bool suits(const BuiltinOp& kernel);

/// 0 if CLBlast is not to do it, and otherwise more.
std::size_t workspace_bytes(const Context& context, const BuiltinOp& kernel);

/// For a kernel that has a workspace. False, with nothing queued, if its operands lie beyond
/// CLBlast's reach. The first call for a dtype compiles for many seconds.
bool multiply(DeviceMemory& memory, cl::Queue queue, Workspace workspace, BuiltinOp kernel,
              const OnCommand& queued);

}  // namespace devhal::detail::opencl::blas
