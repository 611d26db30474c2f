#pragma once

#include "runtime/internals.h"

// Blocks that grow in place.

namespace devhal::detail {

/// `bytes` (not 0) of addresses with no memory, in the caller's `MemPool` if there is one.
BlockRef reserve_block(DeviceState& device, std::size_t bytes);
/// Where pages cannot move, such a block has no address until this, or a commit, takes all of it.
void give_address(Allocation& block);
/// Each throws ValueError for any other block.
void commit_bytes(Allocation& block, ByteRange range);
void decommit_bytes(Allocation& block, ByteRange range);

}  // namespace devhal::detail
