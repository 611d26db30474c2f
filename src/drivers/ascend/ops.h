#pragma once

#include "core/driver.h"
#include "drivers/ascend/context.h"

// Kernels as sequences of aclnn's operators.

namespace devhal::detail::ascend {

/// As `Backend::is_quick`: whether the kernel needs no loop of launches.
bool is_quick(const Context& context, const BuiltinOp& kernel);

/// As `Planner::workspace_bytes`.
std::size_t workspace_bytes(const Context& context, const BuiltinOp& kernel);

/// Queues a kernel. Throws DeviceError if the workspace is too small.
void run_kernel(const Context& context, acl::Stream stream, Workspace workspace,
                const BuiltinOp& kernel);

}  // namespace devhal::detail::ascend
