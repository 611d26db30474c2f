#pragma once

#include "core/driver.h"

namespace devhal::detail::ascend {

/// Calls `aclInit`, unless that has succeeded before. Nothing ever calls `aclFinalize`, which
/// would end ACL for every library in the process.
void start(const StartupSettings& settings);
bool started();

/// Whether this process was forked from one that had called `aclInit`, with success or not.
bool spoiled_by_fork();
/// Throws DeviceError in such a process.
void refuse_after_fork();

}  // namespace devhal::detail::ascend
