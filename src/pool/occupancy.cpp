#include "pool/occupancy.h"

#include <algorithm>
#include <utility>

#include "pool/arenas.h"
#include "pool/records.h"

namespace devhal::detail {

std::vector<Span> live_blocks(const Arenas& arenas) {
  std::vector<Span> blocks;
  for (const auto& arena : arenas) {
    for (const Block& block : arena->blocks()) {
      if (block.state == BlockState::used)
        blocks.push_back({block.address, block.bytes, 0, pool_name_of(block)});
    }
  }
  sort_by_address(blocks);
  return blocks;
}

void sort_by_address(std::vector<Span>& spans) {
  std::ranges::sort(spans, {}, [](const Span& span) {
    return std::pair(span.address.handle, span.address.offset);
  });
}

}  // namespace devhal::detail
