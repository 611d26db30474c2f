#pragma once

#include <vector>

#include "core/use.h"
#include "pool/records.h"

// The steps by which a sub-pool gives up its pages and gets new ones. One thread at a time, and
// only while its budget is `asleep`:
//
//     sleep: freeze, wait for the uses, save the contents, vacate, thaw
//     wake:  refill, restore the contents, thaw and rouse

namespace devhal::detail {

/// Bytes that have memory while their sub-pool is awake.
struct Content {
  Use use;       ///< A write.
  bool foreign;  ///< See `Block::foreign`.
};

/// Refuses all further uses of its blocks, and puts off their frees. Returns the uses so far.
/// Throws DeviceError if its pages cannot move, or another library could reach one that is gone.
/// The caller must `thaw` it either way.
Clock freeze(SubPool& sub_pool);
/// Whether the runtime is still filling one of its blocks from the host.
bool is_being_filled(SubPool& sub_pool);
/// It is frozen.
std::vector<Content> contents_of(SubPool& sub_pool);
/// Gives its pages to the system, if it has not yet. It is frozen, and its uses are complete.
void vacate(SubPool& sub_pool);
/// Freezes it, with memory behind every block. Returns whether it had vacated. Throws what an
/// allocation does, and then has mapped nothing. The caller must `thaw` it either way.
bool refill(SubPool& sub_pool);
/// Makes the frees that were put off. To `rouse` it also lets its blocks be used again.
void thaw(SubPool& sub_pool, bool rouse) noexcept;

}  // namespace devhal::detail
