// The invariants of heaps and arenas, which tests check after every step.

#include <algorithm>
#include <stdexcept>
#include <string>

#include "pool/arena.h"
#include "pool/stats.h"

namespace devhal::detail {
namespace {

void require(bool holds, const char* invariant) {
  if (!holds) throw std::logic_error(std::string("broken pool invariant: ") + invariant);
}

void validate_links(const Block& block) {
  require(block.size != 0 && block.size % kGrain == 0, "sizes are whole grains");
  require(block.left == nullptr ? block.address.offset == 0 : block.left->right == &block,
          "blocks tile their range from its start");
  if (const Block* right = block.right) {
    require(right->left == &block && right->heap == block.heap, "neighbours know each other");
    require(right->address == block.address + block.size, "neighbours touch");
    const bool merges = block.state == BlockState::idle || block.state == BlockState::unmapped;
    require(!merges || right->state != block.state, "free neighbours are merged");
  }
}

std::size_t count(const SizeIndex& index) {
  std::size_t blocks = 0;
  index.for_each(0, [&](const Block*) { return ++blocks != 0; });
  return blocks;
}

bool has_memory(const Block& block, SideHeaps& side) {
  using enum BlockState;
  if (block.state == spare || block.state == unmapped || block.state == reserving) return false;
  if (block.heap == &side.of_reservations()) return block.state != asleep;
  return std::ranges::none_of(
      side.all(), [&](const auto& heap) { return heap.get() == block.heap && heap->asleep; });
}

}  // namespace

void Heap::validate() const {
  std::size_t indexed = 0;
  std::size_t pending = 0;
  for (const Block& block : store_.records()) {
    if (block.state == BlockState::spare || block.heap != this) continue;
    validate_links(block);
    require(block.state != BlockState::claimed, "no claim outlives its call");
    if (block.state == BlockState::used || block.state == BlockState::asleep) continue;
    ++indexed;
    if (block.state == BlockState::pending) {
      pending += block.size;
      require(pending_.contains(&block), "pending blocks are indexed");
    } else {
      require((block.state == BlockState::idle ? idle_ : unmapped_).contains(&block),
              "free blocks are indexed");
      require(block.history.empty(), "idle blocks have no history");
      require(may_have_idle_segment_ || !block.in_segment || !block.stands_alone(),
              "idle segments are noted");
    }
  }
  require(indexed == count(idle_) + count(pending_) + count(unmapped_), "indexes hold no others");
  require(pending == pending_bytes_, "pending bytes add up");
  for (const Block* block = oldest_; block != nullptr; block = block->newer) {
    require((block->newer != nullptr ? block->newer->older : newest_) == block, "ages are linked");
    pending -= block->size;
  }
  require(searched_ == nullptr || is(searched_, BlockState::pending),
          "searches go on from a pending block");
  require(pending == 0, "each pending block has an age");
}

void Arena::validate() const {
  for (const Heap& heap : heaps_) heap.validate();
  std::size_t live = 0;
  for (const Block& block : blocks()) {
    if (block.state != BlockState::used) continue;
    require(block.bytes <= block.size, "a block holds what was asked");
    live += charge_of(block.bytes);
  }
  for (std::size_t i = 0; i < quick_.size(); ++i) {
    for (const Block* block = quick_[i]; block != nullptr; block = block->next) {
      require(has_quick_ && block->state == BlockState::used && block->size == i * kGrain,
              "quick lists hold whole blocks of their size");
      live -= charge_of(block->bytes);
    }
  }
  require(live == allocated, "live bytes add up");
  require(allocated <= ceiling, "an arena stays under its share of the peak");
}

void PoolStats::validate() const {
  std::size_t backed = 0;
  std::size_t ceilings = 0;
  SideHeaps& side = arenas_.side();
  for (const auto& arena : arenas_) {
    arena->validate();
    ceilings += arena->ceiling;
    for (const Block& block : arena->blocks()) backed += has_memory(block, side) ? block.size : 0;
  }
  side.of_reservations().validate();
  for (const auto& heap : side.all()) {
    heap->validate();
    require(heap->listed || heap->asleep || heap->pending_bytes() == 0,
            "pending blocks are listed");
    require((heap->users == 0) == (std::ranges::count(side.spare(), heap.get()) == 1),
            "side heaps with no user are spare");
  }
  require(backed == reserved_ && reserved_ <= peak_reserved_, "reserved bytes add up");
  for (const Span& span : spans()) backed -= span.bytes;
  require(backed == 0, "all reserved bytes are listed");
  require(ceilings <= peak_allocated_, "the shares stay under the peak");
}

}  // namespace devhal::detail
