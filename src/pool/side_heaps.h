#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "pool/heap.h"

namespace devhal::detail {

/// A heap that one sub-pool has to itself, so that its pages can sleep.
struct SideHeap final : Heap {
  using Heap::Heap;

  std::size_t users = 0;  ///< Its live blocks, and the request that is being served.
  bool listed = false;
  bool asleep = false;  ///< None of its blocks has memory, whatever its state says.
};

/// The heaps that serve no ordinary request, but trade pages with those that do. Their records are
/// the first arena's, and the caller has locked all the arenas.
class SideHeaps {
 public:
  SideHeaps(BlockStore& store, bool poisons)
      : store_(store), poisons_(poisons), reservations_(store, true, poisons) {}

  /// It has a range for each reservation, and a used block for each committed page.
  Heap& of_reservations() { return reservations_; }

  /// A heap with no user. The last to have been given back comes first, with its idle pages.
  SideHeap& borrow();
  void give_back(SideHeap& heap) noexcept { spare_.push_back(&heap); }
  /// Deletes the spare heaps that have no addresses left.
  void drop_empty() noexcept;

  // Only a listed heap can have pending blocks or whole idle pages to offer. So a miss costs
  // nothing for the others.

  void list(SideHeap& heap) noexcept;
  void unlist(SideHeap& heap) noexcept;
  /// Unlists those that offer nothing. No block may be claimed.
  void prune(std::size_t page) noexcept;

  const std::vector<SideHeap*>& listed() const { return listed_; }
  const std::vector<SideHeap*>& spare() const { return spare_; }
  const std::vector<std::unique_ptr<SideHeap>>& all() const { return all_; }

 private:
  BlockStore& store_;
  const bool poisons_;
  std::vector<std::unique_ptr<SideHeap>> all_;
  // Each has room for all.
  std::vector<SideHeap*> listed_;
  std::vector<SideHeap*> spare_;
  Heap reservations_;
};

}  // namespace devhal::detail
