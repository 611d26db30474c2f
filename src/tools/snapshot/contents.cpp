#include "tools/snapshot/contents.h"

#include <map>
#include <ranges>
#include <utility>

namespace devhal::detail {
namespace {

using Key = std::pair<std::uintptr_t, std::size_t>;
using Spans = std::map<Key, Span>;

Key key_of(Address address) { return {address.handle, address.offset}; }

Spans index(const std::vector<Span>& spans) {
  Spans map;
  for (const Span& span : spans) map.emplace_hint(map.end(), key_of(span.address), span);
  return map;
}

std::vector<Span> list(const Spans& map) {
  const auto values = std::views::values(map);
  return {values.begin(), values.end()};
}

void add_stretch(Spans& segments, Span added) {
  if (const auto next = segments.extract(key_of(added.address + added.bytes))) {
    added.bytes += next.mapped().bytes;
  }
  const auto after = segments.lower_bound(key_of(added.address));
  Span* before = after == segments.begin() ? nullptr : &std::prev(after)->second;
  if (before != nullptr && before->address + before->bytes == added.address) {
    before->bytes += added.bytes;
  } else {
    segments.emplace_hint(after, key_of(added.address), added);
  }
}

/// One segment contains all of `removed`.
void remove_stretch(Spans& segments, const Span& removed) {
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

Occupancy undo(const std::vector<MemoryEvent>& events, const Occupancy& after) {
  using enum MemoryEvent::Op;
  Spans segments = index(after.segments);
  Spans blocks = index(after.blocks);
  for (auto event = events.rbegin(); event != events.rend(); ++event) {
    if (event->op == alloc) blocks.erase(key_of(event->span.address));
    if (event->op == free) blocks[key_of(event->span.address)] = event->span;
    if (event->op == reserve) remove_stretch(segments, event->span);
    if (event->op == release) add_stretch(segments, event->span);
  }
  return {list(segments), list(blocks)};
}

}  // namespace devhal::detail
