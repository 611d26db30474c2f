#include "pool/occupancy.h"

#include <algorithm>
#include <utility>

#include "pool/arenas.h"

namespace devhal::detail {

Occupancy occupancy_of(const Arenas& arenas) {
  Occupancy found;
  for (const auto& arena : arenas) {
    for (const Block& block : arena->blocks()) {
      if (block.state == BlockState::used) found.blocks.push_back({block.address, block.bytes});
    }
  }
  found.segments = segments_of(arenas);
  sort_by_address(found.blocks);
  return found;
}

std::vector<Span> segments_of(const Arenas& arenas) {
  const auto backed = [](const Block* block) {
    return block != nullptr && block->state != BlockState::unmapped &&
           block->state != BlockState::spare;
  };
  std::vector<Span> segments;
  for (const auto& arena : arenas) {
    for (const Block& first : arena->blocks()) {
      if (!backed(&first) || backed(first.left)) continue;
      Span& segment = segments.emplace_back(Span{first.address, 0});
      for (const Block* block = &first; backed(block); block = block->right) {
        segment.bytes += block->size;
      }
    }
  }
  sort_by_address(segments);
  return segments;
}

void sort_by_address(std::vector<Span>& spans) {
  std::ranges::sort(spans, {}, [](const Span& span) {
    return std::pair(span.address.handle, span.address.offset);
  });
}

}  // namespace devhal::detail
