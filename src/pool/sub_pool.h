#pragma once

#include <cstddef>

#include "pool/pool.h"
#include "pool/records.h"

// The blocks of a user's `MemPool`. They are blocks of the device's pool, which its statistics and
// its limit count as they do any other. Any thread may call.

namespace devhal::detail {

/// As `Pool::allocate`. Also throws OutOfMemoryError past the budget's limit, and DeviceError while
/// it is asleep. A `foreign` block never comes from the plugin, which need not align it.
Allocation* allocate_in(SubPool& sub_pool, std::size_t bytes, Timeline* stream, Readiness readiness,
                        bool foreign);
/// As `Pool::free`, for any block that `may_lack_memory`: a sub-pool's, or a reservation.
void free_special(Allocation& block) noexcept;
/// No more blocks will be allocated. It is deleted with its last one.
void close(SubPool* sub_pool) noexcept;

/// For the rest of the pool: the part of a free that is done with the arenas locked.
void put_back(Block& block) noexcept;

}  // namespace devhal::detail
