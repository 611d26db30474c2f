#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/spin.h"
#include "pool/heap.h"

namespace devhal::detail {

/// Which of an arena's heaps serves a request.
enum class HeapKind : std::uint8_t {
  small,  ///< Apart from the large, since one live byte pins a page.
  large,
  whole,       ///< One block to a segment: for the kinds that never split, and `own_segment_size`.
  single_use,  ///< Serves no request: its segments end short of their blocks' rounded sizes.
};

/// The part of a pool that one lock guards: its heaps, and in front of them a quick list of
/// recently freed blocks for each small size. The caller holds `lock` for every call.
class alignas(kCacheLine) Arena {
 public:
  static constexpr std::size_t kLargestQuick = std::size_t{64} << 10;
  /// A large block of this size may lodge in the small heap, rather than take its pages away.
  static constexpr std::size_t kSmallestLodger = std::size_t{2} << 20;

  explicit Arena(bool poisons)
      : store_(this),
        heaps_{{{store_, true, poisons},
                {store_, true, poisons},
                {store_, false, poisons},
                // Its blocks are longer than their memory, which goes straight back anyway.
                {store_, false, false}}} {}

  /// The last block of this size that was freed, if only `stream` can still be using it.
  Block* take_quick(std::size_t size, Timeline* stream) noexcept {
    Block*& list = quick_[size / kGrain];
    Block* block = list;
    if (block == nullptr || !block->history.pass_to(stream)) return nullptr;
    list = block->next;
    return block;
  }

  void put_quick(Block* block) noexcept {
    Block*& list = quick_[block->size / kGrain];
    block->next = list;
    list = block;
    has_quick_ = true;
  }

  /// Looks everywhere in one heap for a block that only `stream` can still be using.
  Block* take(HeapKind heap_kind, std::size_t size, Timeline* stream);
  /// Returns the quick lists' blocks to their heaps.
  void flush() noexcept;

  Heap& heap(HeapKind heap_kind) { return heaps_[static_cast<std::size_t>(heap_kind)]; }
  std::array<Heap, 4>& heaps() { return heaps_; }
  bool reuses(const Heap* heap) const {
    return heap != &heaps_[static_cast<std::size_t>(HeapKind::single_use)];
  }
  BlockStore& store() { return store_; }
  auto blocks() const { return store_.records(); }
  bool drop_spare_records() { return store_.drop_spare(); }

  /// Throws std::logic_error if an invariant is broken.
  void validate() const;

  SpinLock lock;
  std::size_t allocated = 0;
  /// What `allocated` may reach before the pool's peak has to be checked.
  std::size_t ceiling = 0;
  /// The most that `allocated` has been seen to be.
  std::size_t demand = 0;
  /// The thread that allocated last.
  const void* last_thread = nullptr;

 private:
  bool has_quick_ = false;
  std::array<Block*, kLargestQuick / kGrain + 1> quick_{};
  BlockStore store_;
  std::array<Heap, 4> heaps_;
};

}  // namespace devhal::detail
