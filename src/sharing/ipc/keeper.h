#pragma once

#include <chrono>

#include "sharing/ipc/descriptor.h"

// A ledger's keeper is a small process that hands its file to receivers, and holds it for handles
// in flight. It ends by itself, once the owner has ended and no block is left. If it is killed,
// the owner or a process that holds its blocks starts another, so handles in flight are lost at
// once only if the owner and the keeper are both killed.

namespace devhal::detail::ipc {

/// Where a keeper finds what it is given.
inline constexpr int kKeeperFile = 3;
inline constexpr int kKeeperListener = 4;

/// How often keepers, and processes that hold shared blocks, look for processes that have ended.
inline constexpr std::chrono::milliseconds kSweepPeriod{500};

/// Starts a keeper, unless the ledger in `file` has one. Throws DeviceError.
void start_keeper(const Descriptor& file, const Descriptor& listener);

}  // namespace devhal::detail::ipc
