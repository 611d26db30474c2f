// Plain allocations from the driver, and giving memory back.

#include <algorithm>
#include <mutex>

#include "memory/supply.h"

namespace devhal::detail {

void Supply::make_room_for_segment(const Request& request, std::size_t size) {
  std::size_t budget = settings_.memory_limit;
  std::unique_lock guard(arenas_);
  const std::size_t wanted = ledger_.reserved() + size;
  const std::size_t demand = std::max(ledger_.demand(), ledger_.allocated() + size);
  guard.unlock();
  if (request.placement.shelf != Shelf::whole) {
    budget = std::min(budget, segment_budget(demand));
  } else if (settings_.kind != PoolKind::none && settings_.mxnet.reserve_percent > 0) {
    const MemoryInfo device = backing_.info();
    const auto percent = static_cast<std::size_t>(settings_.mxnet.reserve_percent);
    if (device.free < size + device.total / 100 * percent) release(SIZE_MAX);
  }
  if (wanted > budget) release(wanted - budget);
}

Block* Supply::add_segment(const Request& request, std::size_t size) {
  if (size > headroom()) return nullptr;
  // A sanitizer should see the block end where its user believes it does.
  const std::size_t exact = request.bytes + backing_.traits().padding;
  const std::uintptr_t handle =
      backing_.allocate_segment(settings_.kind == PoolKind::none ? exact : size);
  if (handle == 0) return nullptr;
  const std::lock_guard guard(arenas_);
  Heap& heap = request.arena->heap(request.placement.shelf);
  Block* segment = heap.add({handle, 0}, size, true);
  ledger_.add_reserved(size);
  return finish(heap.use_start(segment, std::min(size, request.placement.size)), request);
}

std::size_t Supply::release_segments(std::size_t bytes) {
  std::vector<Block*> claimed;
  std::size_t taken = 0;
  std::unique_lock guard(arenas_);
  for_each_heap([&](Heap& heap) {
    if (taken < bytes) taken += heap.claim_segments(bytes - taken, claimed);
  });
  if (taken == 0) return 0;
  guard.unlock();
  for (const Block* block : claimed) backing_.release_segment(block->address.handle);
  guard.lock();
  for (Block* block : claimed) block->heap->remove(block);
  ledger_.remove_reserved(taken);
  return taken;
}

std::size_t Supply::release(std::size_t bytes) {
  const std::size_t gone = backing_.has_segments() ? release_segments(bytes) : 0;
  return gone < bytes ? gone + release_pages(bytes - gone) : gone;
}

void Supply::release_all() {
  release(SIZE_MAX);
  release_empty_ranges();
  settling_ = {};
  const std::lock_guard guard(arenas_);
  ledger_.forget_demand();
}

void Supply::dismantle() noexcept {
  for (const auto& arena : arenas_) {
    for (const Block& first : arena->blocks()) {
      if (first.state == BlockState::spare || first.left != nullptr) continue;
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
