#pragma once

#include <cstdint>

#include "devhal/buffer.h"
#include "devhal/stream.h"
#include "stream/stream_state.h"

// The blocks whose addresses other libraries have, so that memory which comes back is recognised.

namespace devhal::detail {

/// Lists a block, of a pool or imported, until it is freed. If there is a `consumer`, the free
/// counts as a use by the native work on that stream.
void remember_export(Allocation& block, const Stream* consumer = nullptr);
/// For the free of a listed block.
void forget_export(Allocation& block) noexcept;

/// The listed block of a pool that holds the bytes at a canonical address, if any. Host memory is
/// all one address space. The caller knows that the bytes are live.
BlockRef find_export(Device device, Address address, std::size_t bytes);

/// Makes later uses of the bytes run after all that is queued on `stream`, native work included.
/// Its owner may have destroyed the native stream, unless it is this thread's current one.
void fence_use(const Use& use, const Stream& stream) noexcept;
/// The same, for a point that the stream has just given.
void fence_use(const Use& use, const Stream& stream, Point point) noexcept;

}  // namespace devhal::detail
