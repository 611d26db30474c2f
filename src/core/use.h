#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <utility>

#include "core/allocation.h"

namespace devhal::detail {

/// Bytes that some work reads or writes. It holds no reference: the pool's ordering keeps the
/// memory valid, and the generation tells this block from later ones with the same record.
struct Use {
  Allocation* block;
  std::uint64_t generation;
  ByteRange range;
  Access access;
  bool partial = false;  ///< Of a reservation's bytes, the work touches only committed ones.
  Address base = {};  ///< The block's, since its record may be another's by the time the work runs.
  /// The record whose references keep the bytes valid. It differs from `block` only for an import.
  Allocation* holder = nullptr;

  Address address() const { return base + range.begin; }
  std::size_t bytes() const { return range.end - range.begin; }
};

using Uses = std::span<const Use>;
using UseList = SmallVector<Use, 8>;

inline Use make_use(Allocation* block, std::size_t offset, std::size_t bytes, Access access) {
  Allocation* const holder = block;
  if (block->address_space != nullptr) [[unlikely]] {
    offset += block->address.offset;
    block = block->address_space;
  }
  return {block,
          block->generation.load(std::memory_order_relaxed),
          {offset, offset + bytes},
          access,
          false,
          block->address,
          holder};
}

/// Holds the histories of some work's blocks, all at once, so that two threads cannot each put
/// their work before the other's.
class HistoryLock {
 public:
  explicit HistoryLock(Uses uses) : uses_(uses) {
    // By address, and each once. For a few blocks, inserting is quicker than a sort.
    if (uses.size() > kFewUses) [[unlikely]] {
      sort_blocks();
    } else {
      for (const Use& use : uses) insert(use.block);
    }
    for (Allocation* block : blocks_) block->lock.lock();
  }
  ~HistoryLock() {
    for (Allocation* block : blocks_) block->lock.unlock();
  }
  HistoryLock(const HistoryLock&) = delete;
  HistoryLock& operator=(const HistoryLock&) = delete;

  void collect(const Timeline* timeline, Clock& waits) const {
    for (const Use& use : uses_) {
      if (!is_implied(use)) use.block->history.collect(timeline, use.range, use.access, waits);
    }
  }
  bool changes_hands(const Timeline* timeline) const {
    return std::ranges::any_of(uses_, [&](const Use& use) {
      return use.block->history.changes_hands(timeline, use.range, use.access);
    });
  }
  bool may_lack_memory() const {
    bool any = false;
    for (const Allocation* block : blocks_) any |= block->may_lack_memory;
    return any;
  }
  void record(Point point) const {
    for (const Use& use : uses_) {
      if (!is_implied(use)) use.block->history.record(point, use.range, use.access);
    }
  }

 private:
  static constexpr std::size_t kFewUses = 8;

  void insert(Allocation* block) {
    for (Allocation*& other : blocks_) {
      if (other == block) return;
      if (std::less<>()(block, other)) std::swap(block, other);
    }
    blocks_.push_back(block);
  }
  [[gnu::noinline]] void sort_blocks() {
    for (const Use& use : uses_) blocks_.push_back(use.block);
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): any one order will do.
    std::sort(blocks_.begin(), blocks_.end(), std::less<>());
    const Allocation* previous = nullptr;
    blocks_.erase_if([&](Allocation* block) { return std::exchange(previous, block) == block; });
  }

  /// Work in place reads what its last use writes, and the write orders all that the read would.
  bool is_implied(const Use& use) const {
    const Use& last = uses_.back();
    return use.block == last.block && use.access < last.access && last.range.contains(use.range);
  }

  Uses uses_;
  SmallVector<Allocation*, kFewUses> blocks_;
};

/// Holds one history outside any stream's lock, which is what keeps forks from the others.
class LoneHistoryLock {
 public:
  explicit LoneHistoryLock(Allocation& block) : no_fork_(all), history_(block.lock) {}

  static inline constinit SpinLock all;

 private:
  std::lock_guard<SpinLock> no_fork_;
  std::lock_guard<SpinLock> history_;
};

/// The unsettled points that a use on no stream would have to wait for.
inline Clock conflicts_of(const Use& use) {
  Clock points;
  const LoneHistoryLock lock(*use.block);
  use.block->history.collect(nullptr, use.range, use.access, points);
  points.erase_if([](Point point) { return point.settled(); });
  return points;
}

}  // namespace devhal::detail
