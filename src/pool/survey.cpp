#include "pool/survey.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "pool/arenas.h"

namespace devhal::detail {
namespace {

using Key = std::pair<std::uintptr_t, std::size_t>;
using Extents = std::map<Key, Extent>;

Key key_of(Address address) { return {address.handle, address.offset}; }

Extents index(const std::vector<Extent>& extents) {
  Extents map;
  for (const Extent& extent : extents) map.emplace_hint(map.end(), key_of(extent.address), extent);
  return map;
}

std::vector<Extent> list(const Extents& map) {
  const auto values = std::views::values(map);
  return {values.begin(), values.end()};
}

void add_stretch(Extents& segments, Extent added) {
  if (const auto next = segments.extract(key_of(added.address + added.bytes))) {
    added.bytes += next.mapped().bytes;
  }
  const auto after = segments.lower_bound(key_of(added.address));
  Extent* before = after == segments.begin() ? nullptr : &std::prev(after)->second;
  if (before != nullptr && before->address + before->bytes == added.address) {
    before->bytes += added.bytes;
  } else {
    segments.emplace_hint(after, key_of(added.address), added);
  }
}

/// One segment contains all of `removed`.
void remove_stretch(Extents& segments, const Extent& removed) {
  const auto around = std::prev(segments.upper_bound(key_of(removed.address)));
  const std::size_t before = removed.address.offset - around->second.address.offset;
  if (const std::size_t after = around->second.bytes - before - removed.bytes; after != 0) {
    const Address rest = removed.address + removed.bytes;
    segments[key_of(rest)] = {rest, after};
  }
  around->second.bytes = before;
  if (before == 0) segments.erase(around);
}

}  // namespace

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

std::vector<Extent> segments_of(const Arenas& arenas) {
  const auto backed = [](const Block* block) {
    return block != nullptr && block->state != BlockState::unmapped &&
           block->state != BlockState::spare;
  };
  std::vector<Extent> segments;
  for (const auto& arena : arenas) {
    for (const Block& first : arena->blocks()) {
      if (!backed(&first) || backed(first.left)) continue;
      Extent& segment = segments.emplace_back(Extent{first.address, 0});
      for (const Block* block = &first; backed(block); block = block->right) {
        segment.bytes += block->size;
      }
    }
  }
  sort_by_address(segments);
  return segments;
}

void sort_by_address(std::vector<Extent>& extents) {
  std::ranges::sort(extents, {}, [](const Extent& extent) { return key_of(extent.address); });
}

Occupancy undo(const std::vector<MemoryEvent>& events, const Occupancy& after) {
  using enum MemoryEvent::Op;
  Extents segments = index(after.segments);
  Extents blocks = index(after.blocks);
  for (auto event = events.rbegin(); event != events.rend(); ++event) {
    if (event->op == alloc) blocks.erase(key_of(event->extent.address));
    if (event->op == free) blocks[key_of(event->extent.address)] = event->extent;
    if (event->op == reserve) remove_stretch(segments, event->extent);
    if (event->op == release) add_stretch(segments, event->extent);
  }
  return {list(segments), list(blocks)};
}

}  // namespace devhal::detail
