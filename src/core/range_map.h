#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <utility>

namespace devhal::detail {

/// The bytes [begin, end) of one allocation.
struct ByteRange {
  std::size_t begin;
  std::size_t end;

  bool empty() const { return begin >= end; }
  bool overlaps(ByteRange other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
  bool contains(ByteRange other) const { return begin <= other.begin && other.end <= end; }

  friend bool operator==(const ByteRange&, const ByteRange&) = default;
};

inline constexpr ByteRange kAllBytes{0, SIZE_MAX};

/// A value for every byte, which is `Value{}` at first. It stores one *cell* for each longest run
/// of bytes that share some other value. A call costs the logarithm of the number of cells, plus
/// the cells in its range. Not thread-safe.
template <class Value>
class RangeMap {
 public:
  bool empty() const { return cells_.empty(); }
  std::size_t size() const { return cells_.size(); }
  void clear() { cells_.clear(); }

  /// The value of the first cell in `range`, or null.
  const Value* first_in(ByteRange range) const {
    const auto cell = cells_.upper_bound(range.begin);
    const bool found = cell != cells_.end() && range.overlaps({cell->second.begin, cell->first});
    return found ? &cell->second.value : nullptr;
  }

  /// Calls `visit(bytes, value)` for the part of each cell that lies in `range`, in order.
  template <class Visit>
  void visit(ByteRange range, Visit visit) const {
    if (range.empty()) return;
    for (auto cell = cells_.upper_bound(range.begin);
         cell != cells_.end() && cell->second.begin < range.end; ++cell) {
      visit(ByteRange{std::max(cell->second.begin, range.begin), std::min(cell->first, range.end)},
            cell->second.value);
      if (cell->first >= range.end) break;
    }
  }

  /// Calls `change(bytes, value)` for each part of `range` that has one value, in order. That
  /// includes the parts which no cell covers.
  template <class Change>
  void update(ByteRange range, Change change) {
    if (range.empty()) return;
    auto cell = cells_.upper_bound(range.begin);
    for (std::size_t at = range.begin; at < range.end;) {
      cell = isolate(cell, at, range.end);
      const ByteRange bytes{at, cell->first};
      change(bytes, cell->second.value);
      at = bytes.end;
      cell = cell->second.value == Value{} ? cells_.erase(cell) : std::next(absorb_previous(cell));
    }
    if (cell != cells_.end() && cell->second.begin == range.end) absorb_previous(cell);
  }

  void assign(ByteRange range, const Value& value) {
    update(range, [&](ByteRange /*bytes*/, Value& old) { old = value; });
  }

  /// Calls `change(value)` for every cell.
  template <class Change>
  void update_cells(Change change) {
    for (auto cell = cells_.begin(); cell != cells_.end();) {
      change(cell->second.value);
      cell = cell->second.value == Value{} ? cells_.erase(cell) : std::next(absorb_previous(cell));
    }
  }

  /// Whether the cells are apart, in order, as long as they can be, and all needed.
  bool valid() const {
    const typename Cells::value_type* previous = nullptr;
    for (const auto& entry : cells_) {
      const auto& [end, cell] = entry;
      if (cell.begin >= end || cell.value == Value{}) return false;
      if (previous != nullptr && previous->first > cell.begin) return false;
      if (previous != nullptr && continues(*previous, cell)) return false;
      previous = &entry;
    }
    return true;
  }

 private:
  struct Cell {
    std::size_t begin;
    Value value;
  };
  /// By their ends, so that one search finds the first cell that reaches beyond a byte.
  using Cells = std::map<std::size_t, Cell>;
  using Iterator = typename Cells::iterator;

  static bool continues(const typename Cells::value_type& previous, const Cell& cell) {
    return previous.first == cell.begin && previous.second.value == cell.value;
  }

  /// Makes a cell that begins at `at` and ends by `limit`. `next` is the first to end after `at`.
  Iterator isolate(Iterator next, std::size_t at, std::size_t limit) {
    if (next == cells_.end() || next->second.begin > at) {
      const std::size_t end = next == cells_.end() ? limit : std::min(next->second.begin, limit);
      return cells_.emplace_hint(next, end, Cell{at, {}});
    }
    if (next->second.begin < at) split_off(next, at);
    return next->first > limit ? split_off(next, limit) : next;
  }

  /// Makes a new cell of the bytes before `at`, and returns that one.
  Iterator split_off(Iterator cell, std::size_t at) {
    const auto front = cells_.emplace_hint(cell, at, cell->second);
    cell->second.begin = at;
    return front;
  }

  Iterator absorb_previous(Iterator cell) {
    if (cell == cells_.begin()) return cell;
    if (const auto previous = std::prev(cell); continues(*previous, cell->second)) {
      cell->second.begin = previous->second.begin;
      cells_.erase(previous);
    }
    return cell;
  }

  Cells cells_;
};

}  // namespace devhal::detail
