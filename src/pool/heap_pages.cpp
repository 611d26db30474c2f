// Where a heap can take in pages, and which memory it can give up.

#include <algorithm>
#include <utility>

#include "base/sanitizer.h"
#include "pool/heap.h"

namespace devhal::detail {
namespace {

std::size_t idle_size(const Block* block) { return is(block, BlockState::idle) ? block->size : 0; }

bool lower(const Block* a, const Block* b) {
  return std::pair(a->address.handle, a->address.offset) <
         std::pair(b->address.handle, b->address.offset);
}

/// The whole pages under a block, as offsets into it.
ByteRange pages_under(const Block* block, std::size_t page) {
  const std::size_t start = block->address.offset;
  const std::size_t first = align_up(start, page);
  const std::size_t last = align_down(start + block->size, page);
  if (block->in_segment || first >= last) return {0, 0};
  return {first - start, last - start};
}

}  // namespace

// Other things being equal, pages move from high addresses to low ones, so the mapped part of a
// heap tends towards one stretch. That lets a repeating workload find the same places each time.

std::optional<Gap> Heap::find_gap(std::size_t size, std::size_t page) const {
  std::optional<Gap> best;
  std::size_t least = SIZE_MAX;
  unmapped_.for_each(0, [&](Block* hole) {
    const std::size_t left = idle_size(hole->left);
    const std::size_t length = left + hole->size + idle_size(hole->right);
    if (left >= size || length < size) return true;
    // The part pages at the two ends are pinned already, by the neighbours.
    const std::size_t start = hole->address.offset - left;
    const std::size_t end =
        std::min(align_up(start + size, page), align_down(start + length, page));
    const std::size_t pinned = end - align_up(start, page);
    if (pinned < least || (pinned == least && lower(hole, best->hole))) {
      least = pinned;
      const std::size_t pages = std::min(hole->size, align_up(size - left, page));
      best = {hole, left, pages, size - std::min(size, left + pages)};
    }
    return true;
  });
  return best;
}

std::size_t Heap::idle_page_bytes(std::size_t page) const {
  std::size_t bytes = 0;
  idle_.for_each(page, [&](const Block* block) {
    const ByteRange pages = pages_under(block, page);
    bytes += pages.end - pages.begin;
    return true;
  });
  return bytes;
}

bool Heap::may_release(std::size_t page) const {
  bool found = may_have_idle_segment_;
  idle_.for_each(page, [&](const Block* block) {
    found = found || !pages_under(block, page).empty();
    return !found;
  });
  return found;
}

std::size_t Heap::claim_pages(std::size_t bytes, std::size_t page, std::vector<Block*>& claimed) {
  if (bytes == 0) return 0;
  std::vector<Block*> donors;
  idle_.for_each(page, [&](Block* block) {
    if (!pages_under(block, page).empty()) donors.push_back(block);
    return true;
  });
  std::sort(donors.rbegin(), donors.rend(), lower);
  claimed.reserve(claimed.size() + donors.size());
  std::size_t taken = 0;
  for (Block* block : donors) {
    if (taken == bytes) break;
    const ByteRange pages = pages_under(block, page);
    const std::size_t size = std::min(bytes - taken, pages.end - pages.begin);
    const bool beside_hole = is(block->left, BlockState::unmapped);
    claimed.push_back(claim(block, beside_hole ? pages.begin : pages.end - size, size));
    taken += size;
  }
  return taken;
}

std::size_t Heap::claim_segments(std::size_t bytes, std::vector<Block*>& claimed) {
  if (!may_have_idle_segment_) return 0;
  std::vector<Block*> segments;
  idle_.for_each(0, [&](Block* block) {
    ++visits_;
    if (block->in_segment && block->stands_alone()) segments.push_back(block);
    return true;
  });
  claimed.reserve(claimed.size() + segments.size());
  std::size_t taken = 0;
  for (; taken < bytes && !segments.empty(); segments.pop_back()) {
    taken += segments.back()->size;
    claimed.push_back(claim(segments.back(), 0, segments.back()->size));
  }
  may_have_idle_segment_ = !segments.empty();
  return taken;
}

Block* Heap::claim_at(Address address, std::size_t bytes, std::size_t page) {
  Block* found = nullptr;
  idle_.for_each(bytes, [&](Block* block) {
    const bool holds = block->address.handle == address.handle &&
                       address.offset - block->address.offset < block->size;
    if (holds) found = block;
    return !holds;
  });
  if (found == nullptr) return nullptr;
  if (found->in_segment) return found->stands_alone() ? claim(found, 0, found->size) : nullptr;
  const std::size_t start = found->address.offset;
  const ByteRange pages = pages_under(found, page);
  const std::size_t first = std::max(start + pages.begin, align_down(address.offset, page));
  const std::size_t last = std::min(start + pages.end, align_up(address.offset + bytes, page));
  return first < last ? claim(found, first - start, last - first) : nullptr;
}

void Heap::forget_idle_pages(std::size_t page) {
  const auto has_pages = [page](const Block& block) { return !pages_under(&block, page).empty(); };
  while (Block* block = idle_.best_fit(page, SIZE_MAX, has_pages)) {
    const ByteRange pages = pages_under(block, page);
    block = claim(block, pages.begin, pages.end - pages.begin);
    if (poisons_) allow_access(block->address.flat(), block->size);
    settle(block, BlockState::unmapped);
  }
}

void Heap::claim_empty_ranges(std::vector<Block*>& claimed) {
  std::vector<Block*> ranges;
  unmapped_.for_each(0, [&](Block* block) {
    if (block->stands_alone()) ranges.push_back(block);
    return true;
  });
  claimed.reserve(claimed.size() + ranges.size());
  for (Block* range : ranges) claimed.push_back(claim(range, 0, range->size));
}

}  // namespace devhal::detail
