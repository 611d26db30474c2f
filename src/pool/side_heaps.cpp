#include "pool/side_heaps.h"

#include <bit>
#include <utility>

namespace devhal::detail {

SideHeap& SideHeaps::borrow() {
  if (spare_.empty()) {
    for (auto* heaps : {&listed_, &spare_}) heaps->reserve(std::bit_ceil(all_.size() + 1));
    return *all_.emplace_back(std::make_unique<SideHeap>(store_, true, poisons_));
  }
  SideHeap& heap = *spare_.back();
  spare_.pop_back();
  return heap;
}

void SideHeaps::drop_empty() noexcept {
  const auto is_empty = [](const auto& heap) {
    return heap->users == 0 && !heap->has_free_blocks();
  };
  std::erase_if(listed_, is_empty);
  std::erase_if(spare_, is_empty);
  std::erase_if(all_, is_empty);
}

void SideHeaps::list(SideHeap& heap) noexcept {
  if (!heap.asleep && !std::exchange(heap.listed, true)) listed_.push_back(&heap);
}

void SideHeaps::unlist(SideHeap& heap) noexcept {
  if (std::exchange(heap.listed, false)) std::erase(listed_, &heap);
}

void SideHeaps::prune(std::size_t page) noexcept {
  std::erase_if(listed_, [page](SideHeap* heap) {
    heap->listed = heap->pending_bytes() != 0 || heap->may_release(page);
    return !heap->listed;
  });
}

}  // namespace devhal::detail
