#pragma once

#include "devhal/buffer.h"
#include "devhal/stream.h"

// The one table of the blocks that are out as plain pointers, whichever interface gave them out.
// Any thread may call.

namespace devhal::detail::raw {

/// The address of something that stands for an interface. Each knows only its own pointers.
using Lender = const void*;
/// That of `allocate`.
inline constexpr char kStreamOrdered = 0;

/// Keeps a block until `remove`. `pointer` is what the user gets, and lies in the block.
void add(Lender lender, void* pointer, BlockRef block);

// Each of these does nothing, and returns false or an empty reference, for an unknown pointer.

BlockRef find(Lender lender, const void* pointer);
bool record_stream(const void* pointer, const Stream& stream);
/// Ends the pointer's life, after the work so far on the streams that were recorded for it. Their
/// owners may have destroyed them. Dropping the result frees the block.
BlockRef remove(Lender lender, const void* pointer) noexcept;

}  // namespace devhal::detail::raw
