#include "pool/arena.h"

namespace devhal::detail {

Block* Arena::take(HeapKind heap_kind, std::size_t size, Timeline* stream) {
  if (size <= kLargestQuick) {
    // A block that is pending elsewhere must not hide those beneath it.
    for (Block*& list = quick_[size / kGrain]; list != nullptr;) {
      if (Block* block = take_quick(size, stream)) return block;
      Block* busy = list;
      list = busy->next;
      busy->heap->put(busy);
    }
  }
  if (Block* block = heap(heap_kind).take(size, stream)) return block;
  flush();
  if (Block* block = heap(heap_kind).take_thoroughly(size, stream)) return block;
  const bool may_lodge = heap_kind == HeapKind::large && size >= kSmallestLodger;
  return may_lodge ? heap(HeapKind::small).take(size, stream) : nullptr;
}

void Arena::flush() noexcept {
  if (!has_quick_) return;
  has_quick_ = false;
  for (Block*& list : quick_) {
    while (Block* block = list) {
      list = block->next;
      block->heap->put(block);
    }
  }
}

}  // namespace devhal::detail
