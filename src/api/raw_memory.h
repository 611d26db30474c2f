#pragma once

#include <memory>
#include <vector>

#include "devhal/buffer.h"
#include "devhal/stream.h"

// The one table of the blocks that are out as plain pointers, whichever interface gave them out.
// Any thread may call.

namespace devhal::detail::raw {

struct Entry {
  BlockRef block;
  /// The streams from `record_stream`, or null.
  std::unique_ptr<std::vector<Stream>> streams = {};
};

/// Keeps a block until `remove`. `pointer` is what the user gets, and lies in the block.
void add(void* pointer, BlockRef block);

// Each of these does nothing, and returns false or an empty reference, for an unknown pointer.

BlockRef find(const void* pointer);
bool record_stream(const void* pointer, const Stream& stream);
/// Ends the pointer's life, after the work so far on the streams that were recorded for it. Their
/// owners may have destroyed them. Dropping the result frees the block.
BlockRef remove(const void* pointer) noexcept;

}  // namespace devhal::detail::raw
