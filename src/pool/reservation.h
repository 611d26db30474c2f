#pragma once

#include <cstddef>
#include <memory>

#include "pool/records.h"

// Tensors that grow in place. Each has an address range of its own, in which a page is a used block
// while committed bytes need it. Afterwards the page is pending and then idle, as any freed block
// is, so it can move to wherever the pool needs it. Any thread may call.

namespace devhal::detail {

/// A record for `bytes` (not 0) of addresses with no memory, in `sub_pool` unless that is null.
/// Unless it is `paged`, it has no addresses either until `attach_whole`. Throws OutOfMemoryError.
Allocation* reserve(PoolState& pool, std::size_t bytes, SubPool* sub_pool, Timeline* stream,
                    bool paged);

/// Gives `range` memory, or throws and changes nothing. It waits only as an allocation does.
void commit(Allocation& record, ByteRange range);
/// Never waits for queued work. Throws DeviceError if the bytes are asleep or on loan.
void decommit(Allocation& record, ByteRange range);

/// Until the result is dropped, the host reads zeros wherever the record has lost its pages.
std::shared_ptr<void> keep_readable(Allocation& record);

/// Whether a commit must wait for `attach_whole`.
bool needs_whole(Allocation& record);
/// Puts an ordinary block behind a record that is not paged. False if it has one already.
bool attach_whole(Allocation& record, Allocation& whole);

// For the rest of the pool.

/// Frees a dropped record's pages, and keeps its range for a later reservation. The arenas are
/// locked.
void retire_reservation(Block& record) noexcept;
/// Gives up the kept ranges in which nothing is mapped. It runs exclusively.
void release_retired_ranges(PoolState& pool);

/// Why a budget refuses more, as the `reason` of an outcome.
std::string over_limit(const Budget& budget);

}  // namespace devhal::detail
