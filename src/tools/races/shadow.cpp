#include "tools/races/shadow.h"

namespace devhal::detail::races {

Shadow::Cells::iterator Shadow::split(std::size_t offset) {
  const auto cell = first_in({offset, SIZE_MAX});
  if (cell == cells_.end() || cell->first >= offset) return cell;
  const auto rest = cells_.emplace_hint(std::next(cell), offset, cell->second);
  cell->second.end = offset;
  return rest;
}

void Shadow::forget(ByteRange range) {
  const auto first = split(range.begin);
  cells_.erase(first, split(range.end));
}

void Shadow::record_across_cells(const Touch& touch) {
  const ByteRange range = touch.range;
  if (touch.access == Access::write) forget(range);
  split(range.end);
  auto cell = split(range.begin);
  for (std::size_t at = range.begin; at < range.end; at = cell++->second.end) {
    if (cell == cells_.end() || cell->first > at) {
      const std::size_t end = cell == cells_.end() ? range.end : std::min(cell->first, range.end);
      cell = cells_.emplace_hint(cell, at, Cell{end});
    }
    cell->second.add(touch);
  }
}

}  // namespace devhal::detail::races
