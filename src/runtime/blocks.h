#pragma once

#include "runtime/internals.h"

// Taking blocks from a device's pool, and what every owner does when a block is freed.

namespace devhal::detail {

/// A block of `bytes` (not 0) from a device's pool, for first use on `stream`.
BlockRef allocate(DeviceState& device, std::size_t bytes, StreamState& stream, Readiness readiness);
/// The same for a `Buffer`, on the current stream. Empty for 0 bytes.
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
