#pragma once

#include "runtime/internals.h"

// Taking blocks from a device's pool, and what every owner does when a block is freed.

namespace devhal::detail {

/// Whom a block is for, which decides what the caller's `MemPool` makes of it.
enum class Client : std::uint8_t {
  tensor,        ///< Its history knows of all its queued uses.
  buffer,        ///< Work on some streams may use it without saying so.
  pointer,       ///< The same, and nobody tells us when it is written.
  host_library,  ///< Nobody does that either, but no stream uses it.
  unpooled,      ///< It joins no `MemPool`, so it never sleeps.
};

/// A block of `bytes` (not 0) from a device's pool, for first use on `stream`.
BlockRef allocate(DeviceState& device, std::size_t bytes, StreamState& stream, Readiness readiness,
                  Client client = Client::tensor);
/// The same in a given sub-pool, or in none. See `Block::foreign`.
BlockRef allocate_in(SubPool* sub_pool, DeviceState& device, std::size_t bytes, StreamState& stream,
                     Readiness readiness, bool foreign);
/// The first reference to a record that the device's pool has just given.
BlockRef own_block(DeviceState& device, Allocation* block);
/// A block for a `Buffer`, on the current stream. Empty for 0 bytes.
BlockRef allocate_raw(DeviceState& device, std::size_t bytes);
Owner* make_pool_owner(DeviceState& device);

/// Gives up a reference, and returns whether it was the last.
inline bool drop_reference(Allocation& block) {
  return block.references.load(std::memory_order_acquire) == 1 ||
         block.references.fetch_sub(1, std::memory_order_acq_rel) == 1;
}

/// Makes the free of a new block of raw memory count as a use on a stream.
void set_raw_stream(Allocation& block, const Stream& stream);
/// Notes that freed raw memory may be in use by work that did not declare it, on that stream and on
/// the freeing thread's `current` one.
void fence_raw_uses(Allocation& block, StreamState& current);

}  // namespace devhal::detail
