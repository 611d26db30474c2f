#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <ranges>
#include <utility>

#include "core/allocation.h"

namespace devhal::detail {

class Arena;
class Heap;

/// Every block starts at a multiple of this, and spans one.
inline constexpr std::size_t kGrain = 512;
/// More than any device holds, and small enough that sums of sizes cannot overflow.
inline constexpr std::size_t kLargestBlock = std::size_t{1} << 47;

/// `unit` is a power of two.
constexpr std::size_t align_up(std::size_t n, std::size_t unit) { return (n + unit - 1) & -unit; }
constexpr std::size_t align_down(std::size_t n, std::size_t unit) { return n & -unit; }

enum class BlockState : std::uint8_t {
  used,       ///< Live, or waiting in a quick list.
  pending,    ///< Freed, but the work in its history may still run.
  idle,       ///< Free, with memory behind it.
  unmapped,   ///< Addresses with no memory behind them.
  claimed,    ///< Set aside while a driver call works on it.
  asleep,     ///< Live, in a `MemPool` that has given up its pages.
  reserving,  ///< The record of a whole reservation, which is in no heap.
  spare,      ///< A record that describes nothing.
};

/// A stretch of one heap. Blocks tile each address range or segment, in a list by address.
struct Block : Allocation {
  Arena* arena = nullptr;
  std::size_t size = 0;
  Block* next = nullptr;  ///< In its quick list, its size bin or the spare records.
  Block* previous = nullptr;
  Heap* heap = nullptr;
  Block* left = nullptr;  ///< Null at the ends of a range.
  Block* right = nullptr;
  BlockState state = BlockState::spare;
  bool in_segment = false;  ///< Its memory is a plain allocation, not pages.
  bool foreign = false;     ///< In a sub-pool: another library uses it, without a word to us.
  bool freed = false;       ///< In a frozen sub-pool: its free has been put off.
  Block* older = nullptr;   ///< Among pending blocks, or in a `BlockList`.
  Block* newer = nullptr;

  /// Whether it is a whole range or segment.
  bool stands_alone() const { return left == nullptr && right == nullptr; }

  /// Whether no work but that of `stream` (which may be null) can still be using it.
  bool ready_for(const Timeline* stream) const { return history.ready_for(stream); }
};

inline bool is(const Block* block, BlockState state) {
  return block != nullptr && block->state == state;
}

/// Blocks that are not pending, from the newest to the oldest.
class BlockList {
 public:
  bool empty() const { return newest_ == nullptr; }
  Block* newest() const { return newest_; }

  void push(Block* block) noexcept {
    block->older = newest_;
    block->newer = nullptr;
    if (newest_ != nullptr) newest_->newer = block;
    newest_ = block;
  }
  void erase(const Block* block) noexcept {
    (block->newer != nullptr ? block->newer->older : newest_) = block->older;
    if (block->older != nullptr) block->older->newer = block->newer;
  }
  /// `visit` may erase the block that it is given.
  template <class Visit>
  void for_each(Visit visit) const {
    for (Block* next = newest_; next != nullptr;) visit(*std::exchange(next, next->older));
  }

 private:
  Block* newest_ = nullptr;
};

/// The records of one arena. They are recycled, and keep their addresses.
class BlockStore {
 public:
  explicit BlockStore(Arena* arena) : arena_(arena) {}

  /// Makes sure that the next two `take`s succeed, so that a split cannot fail halfway.
  void prepare() {
    if (spare_ == nullptr || spare_->next == nullptr) [[unlikely]]
      add_chunk();
  }
  Block* take() noexcept {
    Block* block = spare_;
    spare_ = block->next;
    return block;
  }
  void give(Block* block) noexcept {
    block->state = BlockState::spare;
    block->next = spare_;
    spare_ = block;
  }

  auto records() const { return std::views::join(chunks_); }
  /// If there are many spare records, deletes the chunks that have no others, and returns true.
  bool drop_spare() {
    std::size_t count = 0;
    for (const Block* block = spare_; block != nullptr && count < kMany; block = block->next)
      ++count;
    if (count < kMany) return false;
    const auto is_spare = [](const Block& block) { return block.state == BlockState::spare; };
    chunks_.remove_if([&](const Chunk& chunk) { return std::ranges::all_of(chunk, is_spare); });
    spare_ = nullptr;
    for (Block& block : std::views::join(chunks_)) {
      if (is_spare(block)) give(&block);
    }
    return true;
  }

 private:
  using Chunk = std::array<Block, 16>;
  static constexpr std::size_t kMany = 4096;

  [[gnu::noinline]] void add_chunk() {
    for (Block& block : chunks_.emplace_back()) {
      block.arena = arena_;
      give(&block);
    }
  }

  Block* spare_ = nullptr;
  Arena* arena_;
  std::list<Chunk> chunks_;
};

}  // namespace devhal::detail
