#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <utility>

#include "core/memory_source.h"
#include "core/observer.h"
#include "pool/side_heaps.h"

// What a pool keeps for a user's `MemPool`, and for a tensor that grows in place.

namespace devhal::detail {

class PoolState;

/// What one `MemPool` may hold and does hold, on all devices together. Any thread may call.
class Budget {
 public:
  Budget(PoolName pool_name, std::size_t most) : name(std::move(pool_name)), limit(most) {}

  /// Sets bytes aside under the limit: before their allocation, and until their free.
  bool try_take(std::size_t bytes) {
    if (limit == SIZE_MAX) return true;
    for (std::size_t taken = taken_; bytes <= limit - taken;) {
      if (taken_.compare_exchange_weak(taken, taken + bytes)) return true;
    }
    return false;
  }
  void give_back(std::size_t bytes) noexcept {
    if (limit != SIZE_MAX) taken_ -= bytes;
  }

  // Those count here only while they have memory.
  void add_live(std::size_t bytes) noexcept {
    const std::size_t now = allocated_ += bytes;
    for (std::size_t peak = peak_; now > peak && !peak_.compare_exchange_weak(peak, now);) {
    }
  }
  void remove_live(std::size_t bytes) noexcept { allocated_ -= bytes; }
  std::size_t allocated() const { return allocated_; }
  std::size_t peak() const { return peak_; }
  void reset_peak() { peak_ = allocated(); }

  const PoolName name;
  const std::size_t limit;
  /// Set from the first step of a sleep to the last of a wake. No block is allocated meanwhile.
  std::atomic<bool> asleep{false};

 private:
  std::atomic<std::size_t> taken_{0};
  std::atomic<std::size_t> allocated_{0};
  std::atomic<std::size_t> peak_{0};
};

/// The part of a `MemPool` that is on one device. The arenas' locks guard it, all together.
struct SubPool {
  PoolState& pool;
  const std::shared_ptr<Budget> budget;
  const std::shared_ptr<MemorySource> plugin;  ///< The user's allocator, if it serves this device.

  BlockList blocks = {};  ///< Its live blocks, and the records of its reservations.
  /// Borrowed while it has blocks there. Its other blocks lodge in the device's heaps.
  SideHeap* heap = nullptr;
  std::size_t lodged = 0;  ///< The bytes of those.
  Clock last_uses = {};    ///< Of the blocks that it has freed.
  bool frozen = false;     ///< A sleep or a wake is working on its blocks, so frees are put off.
  bool vacated = false;    ///< It has given up its pages.
  bool closed = false;     ///< Its `MemPool` is gone, so it ends with its last block.
};

/// Addresses whose bytes get memory only by a commit. The arenas' locks guard it, all together.
struct Reservation {
  PoolState& pool;
  Block* first = nullptr;  ///< Of the blocks that tile its range. Null where pages cannot move.
  std::size_t range_bytes = 0;
  std::map<std::size_t, Block*> pages = {};  ///< Those that committed bytes need, by offset.
  /// Where pages cannot move: the one ordinary block behind it all, from the first commit on.
  Allocation* whole = nullptr;
  /// It changes under the record's own lock too, so either serves to read.
  RangeMap<bool> committed = {};
};

/// Whether a sub-pool's block shares its pages with others' blocks. The arenas are locked.
inline bool lodges(const Block& block, SideHeaps& side) {
  return block.heap != block.sub_pool->heap && block.heap != &side.of_reservations();
}

inline const PoolName& pool_name_of(const Allocation& block) {
  static constinit const PoolName none;
  return block.sub_pool != nullptr ? block.sub_pool->budget->name : none;
}

}  // namespace devhal::detail
