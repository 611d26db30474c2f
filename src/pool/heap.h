#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "pool/block.h"
#include "pool/size_index.h"

namespace devhal::detail {

/// A place for a block that no idle one can hold: unmapped pages, and the idle bytes around them.
struct Gap {
  Block* hole;
  std::size_t before;      ///< Idle bytes that it uses on the left of the hole.
  std::size_t pages;       ///< Bytes of the hole that need memory.
  std::size_t after;       ///< Idle bytes that it uses on the right.
  std::size_t offset = 0;  ///< Where in the hole those pages begin.
};

/// Best fit with coalescing. Pure offset arithmetic: it knows no driver and takes no lock.
///
/// Idle neighbours merge at once. A pending block stays apart until its work completes or a
/// request needs it, so that it delays nothing else.
class Heap {
 public:
  /// A heap that does not `split` serves exact sizes only. One that `poisons` tells
  /// AddressSanitizer about its idle blocks.
  Heap(BlockStore& store, bool splits, bool poisons)
      : store_(store), splits_(splits), poisons_(poisons) {}

  /// The best fit among blocks that are idle or pending only on `stream`, which may be null.
  /// Its search is brief, and may miss one.
  Block* take(std::size_t size, const Timeline* stream);
  /// Misses none, and joins neighbours if need be.
  Block* take_thoroughly(std::size_t size, const Timeline* stream);
  /// The same, whichever streams the blocks are pending on.
  Block* take_pending(std::size_t size);
  /// Makes `size` bytes at `offset` in an idle block used, or all of a pending one.
  Block* take_at(Block* block, std::size_t offset, std::size_t size);
  /// Takes back a used block, as pending or idle.
  void put(Block* block) noexcept;

  /// Makes idle the pending blocks whose work is known to be complete.
  void retire() noexcept;
  /// The same, but stops at the first that is not.
  void retire_oldest() noexcept;
  /// Notes each stream's first and last points that blocks are pending on.
  void collect_pending(Clock& first, Clock& last) const;
  std::size_t pending_bytes() const { return pending_bytes_; }
  bool has_free_blocks() const {
    return !idle_.empty() || !unmapped_.empty() || oldest_ != nullptr;
  }
  /// How many blocks its searches and sweeps have looked at, which tests bound.
  std::size_t visits() const { return visits_; }

  // Growing and shrinking. Blocks are claimed, the caller works on them, and then settles them.

  /// A new address range or segment, as one claimed block.
  Block* add(Address address, std::size_t size, bool in_segment);
  /// Makes the first `size` bytes of a claimed block used, and the rest idle.
  Block* use_start(Block* block, std::size_t size);
  /// Forgets a claimed block that is a whole range or segment.
  void remove(Block* block) noexcept { store_.give(block); }
  /// Sets aside `size` bytes at `offset` in an idle or unmapped block.
  Block* claim(Block* block, std::size_t offset, std::size_t size);
  /// Makes a claimed block idle or unmapped.
  void settle(Block* block, BlockState state) noexcept;
  /// Makes the first `size` bytes of a claimed block `first`, and the rest `second`.
  void settle(Block* block, std::size_t size, BlockState first, BlockState second);

  /// The place where `size` bytes pin the fewest more pages; of those, the lowest.
  std::optional<Gap> find_gap(std::size_t size, std::size_t page) const;
  /// The bytes of all the whole pages under idle blocks.
  std::size_t idle_page_bytes(std::size_t page) const;
  /// False if it has no whole page or segment to give up.
  bool may_release(std::size_t page) const;
  /// Claims whole idle pages, `bytes` at most. Returns the bytes claimed.
  std::size_t claim_pages(std::size_t bytes, std::size_t page, std::vector<Block*>& claimed);
  /// Claims wholly idle segments until they make `bytes`. Returns the bytes claimed.
  std::size_t claim_segments(std::size_t bytes, std::vector<Block*>& claimed);
  /// Claims the idle segment, or the whole idle pages, that these bytes touch. May give null.
  Block* claim_at(Address address, std::size_t bytes, std::size_t page);
  /// Makes the whole idle pages unmapped, in a heap whose memory has gone already.
  void forget_idle_pages(std::size_t page);
  /// Claims the address ranges in which nothing is mapped.
  void claim_empty_ranges(std::vector<Block*>& claimed);

  /// Throws std::logic_error if an invariant is broken.
  void validate() const;

 private:
  struct Run {
    Block* first;
    std::size_t length;
  };

  template <class Accept>
  Run best_run(std::size_t size, Accept accept) const;
  Block* next_run(std::size_t size, const Timeline* stream);
  Block* join(Block* first, std::size_t size);
  Block* hand_out(Block* block, std::size_t size);
  Block* split(Block* block, std::size_t size) noexcept;
  void absorb_right(Block* block) noexcept;
  void make_idle(Block* block) noexcept;
  void link_pending(Block* block, Block* older) noexcept;
  void unlink_pending(Block* block) noexcept;
  SizeIndex& index_of(BlockState state) { return state == BlockState::idle ? idle_ : unmapped_; }

  BlockStore& store_;
  const bool splits_;
  const bool poisons_;
  Block* oldest_ = nullptr;
  Block* newest_ = nullptr;
  Block* searched_ = nullptr;  ///< The pending block after which `next_run` goes on.
  bool may_have_idle_segment_ = false;
  mutable std::size_t visits_ = 0;
  std::size_t pending_bytes_ = 0;
  std::size_t pending_blocks_ = 0;
  SizeIndex idle_;
  SizeIndex pending_;
  SizeIndex unmapped_;
};

}  // namespace devhal::detail
