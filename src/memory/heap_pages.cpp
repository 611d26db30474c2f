// Where a heap can take in pages, and which memory it can give up.

#include <algorithm>

#include "memory/heap.h"

namespace devhal::detail {
namespace {

std::size_t idle_size(const Block* block) { return is(block, BlockState::idle) ? block->size : 0; }

bool stands_alone(const Block* block) { return block->left == nullptr && block->right == nullptr; }

/// The whole pages under a block, as offsets into it.
ByteRange pages_under(const Block* block, std::size_t page) {
  const std::size_t start = block->address.offset;
  const std::size_t first = align_up(start, page);
  const std::size_t last = align_down(start + block->size, page);
  if (block->in_segment || first >= last) return {0, 0};
  return {first - start, last - start};
}

}  // namespace

std::optional<Gap> Heap::find_gap(std::size_t size, std::size_t page) const {
  std::optional<Gap> best;
  unmapped_.for_each(0, [&](Block* hole) {
    const std::size_t left = idle_size(hole->left);
    const std::size_t right = idle_size(hole->right);
    if (left + hole->size + right < size || std::max(left, right) >= size) return true;
    Gap gap{hole, left, hole->size, 0};
    if (left + hole->size >= size) {
      gap.pages = align_up(size - left, page);
    } else {
      gap.after = size - left - hole->size;
    }
    if (align_up(size - right, page) < gap.pages) {
      gap = {hole, 0, align_up(size - right, page), right};
    }
    if (!best || gap.pages < best->pages) best = gap;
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

std::size_t Heap::claim_pages(std::size_t bytes, std::size_t page, std::vector<Block*>& claimed) {
  // Small blocks give first, since a large one is likelier to serve a request as it is.
  std::vector<Block*> donors;
  std::size_t found = 0;
  idle_.for_each(page, [&](Block* block) {
    const ByteRange pages = pages_under(block, page);
    if (found < bytes && !pages.empty()) donors.push_back(block);
    found += pages.end - pages.begin;
    return found < bytes;
  });
  claimed.reserve(claimed.size() + donors.size());
  std::size_t taken = 0;
  for (Block* block : donors) {
    const ByteRange pages = pages_under(block, page);
    const std::size_t size = std::min(bytes - taken, pages.end - pages.begin);
    const bool beside_hole = is(block->left, BlockState::unmapped);
    claimed.push_back(claim(block, beside_hole ? pages.begin : pages.end - size, size));
    taken += size;
  }
  return taken;
}

std::size_t Heap::claim_segments(std::size_t bytes, std::vector<Block*>& claimed) {
  std::vector<Block*> segments;
  idle_.for_each(0, [&](Block* block) {
    if (block->in_segment && stands_alone(block)) segments.push_back(block);
    return true;
  });
  claimed.reserve(claimed.size() + segments.size());
  std::size_t taken = 0;
  for (; taken < bytes && !segments.empty(); segments.pop_back()) {
    taken += segments.back()->size;
    claimed.push_back(claim(segments.back(), 0, segments.back()->size));
  }
  return taken;
}

void Heap::claim_empty_ranges(std::vector<Block*>& claimed) {
  std::vector<Block*> ranges;
  unmapped_.for_each(0, [&](Block* block) {
    if (stands_alone(block)) ranges.push_back(block);
    return true;
  });
  claimed.reserve(claimed.size() + ranges.size());
  for (Block* range : ranges) claimed.push_back(claim(range, 0, range->size));
}

}  // namespace devhal::detail
