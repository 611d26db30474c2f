// Gives memory and addresses back to the driver.

#include <algorithm>
#include <mutex>

#include "pool/supply.h"

namespace devhal::detail {

/// Gives back what `claim(heap, claimed)` claims from each heap. Returns the bytes.
template <class Claim>
std::size_t Supply::give_back(Claim claim) {
  std::vector<Block*> claimed;
  std::unique_lock guard(arenas_);
  arenas_.for_each_heap([&](Heap& heap) { claim(heap, claimed); });
  if (claimed.empty()) return 0;
  guard.unlock();
  std::size_t bytes = 0;
  for (const Block* block : claimed) {
    bytes += block->size;
    if (block->in_segment) {
      backing_.release_segment(block->address.handle);
    } else if (block->heap == &arenas_.side().of_reservations()) {
      backing_.abandon(block->address.flat(), block->size);
    } else {
      backing_.unmap(block->address.flat(), block->size);
    }
  }
  guard.lock();
  for (Block* block : claimed) {
    stats_.remove_reserved(block->address, block->size);
    if (block->in_segment) {
      block->heap->remove(block);
    } else {
      block->heap->settle(block, BlockState::unmapped);
    }
  }
  return bytes;
}

std::size_t Supply::release_segments(std::size_t bytes) {
  if (!backing_.has_segments()) return 0;
  return give_back([&](Heap& heap, std::vector<Block*>& claimed) {
    if (bytes != 0) bytes -= std::min(bytes, heap.claim_segments(bytes, claimed));
  });
}

bool Supply::may_release() const {
  bool found = false;
  arenas_.for_each_heap(
      [&](const Heap& heap) { found = found || heap.may_release(backing_.traits().page_size); });
  return found;
}

std::size_t Supply::release(std::size_t bytes) {
  const std::size_t gone = release_segments(bytes);
  if (gone >= bytes) return gone;
  const std::size_t page = backing_.traits().page_size;
  std::size_t wanted = align_up(std::min(bytes - gone, kLargestBlock), page);
  return gone + give_back([&](Heap& heap, std::vector<Block*>& claimed) {
           wanted -= heap.claim_pages(wanted, page, claimed);
         });
}

void Supply::release_at(Address address, std::size_t bytes) {
  give_back([&](Heap& heap, std::vector<Block*>& claimed) {
    Block* block = heap.claim_at(address, bytes, backing_.traits().page_size);
    if (block != nullptr) claimed.push_back(block);
  });
}

void Supply::release_side(Heap* own) {
  SideHeaps& side = arenas_.side();
  give_back([&](Heap& heap, std::vector<Block*>& claimed) {
    if (&heap == own || &heap == &side.of_reservations() ||
        std::ranges::find(side.spare(), &heap) != side.spare().end()) {
      heap.claim_pages(kLargestBlock, backing_.traits().page_size, claimed);
    }
  });
}

/// The ranges of reservations stay, since a live one may be empty too.
void Supply::release_empty_ranges() {
  std::vector<Block*> claimed;
  std::vector<MemorySegment> ranges;
  {
    const std::lock_guard guard(arenas_);
    for (const auto& arena : arenas_) {
      for (Heap& heap : arena->heaps()) heap.claim_empty_ranges(claimed);
    }
    for (const auto& heap : arenas_.side().all()) heap->claim_empty_ranges(claimed);
    for (Block* block : claimed) {
      ranges.push_back({block->address.handle, block->size});
      block->heap->remove(block);
    }
    arenas_.side().drop_empty();
  }
  for (const MemorySegment& range : ranges) backing_.unreserve(range.address, range.bytes);
}

void Supply::release_all() {
  release(SIZE_MAX);
  release_empty_ranges();
  settling_ = {};
  const std::lock_guard guard(arenas_);
  stats_.forget_demand();
}

void Supply::dismantle() noexcept {
  for (const auto& arena : arenas_) {
    for (const Block& first : arena->blocks()) {
      if (first.state == BlockState::spare || first.state == BlockState::reserving ||
          first.left != nullptr)
        continue;
      if (first.in_segment) {
        backing_.release_segment(first.address.handle);
        continue;
      }
      std::size_t start = 0;  // Of the mapped stretch that is being walked.
      std::size_t end = 0;
      for (const Block* block = &first; block != nullptr; block = block->right) {
        end += block->size;
        if (block->state == BlockState::unmapped) {
          start = end;
        } else if (block->right == nullptr || block->right->state == BlockState::unmapped) {
          backing_.unmap(first.address.handle + start, end - start);
        }
      }
      backing_.unreserve(first.address.handle, end);
    }
  }
}

}  // namespace devhal::detail
