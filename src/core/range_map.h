#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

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

/// A value for every byte, which is `Value{}` at first. It stores a *cell* for each run of bytes
/// that share some other value. A call costs the logarithm of the number of cells, plus the cells
/// in its range. Programs use the same slices again and again, or go from one to the next, and
/// those take constant time. Not thread-safe.
template <class Value>
class RangeMap {
 public:
  RangeMap() = default;
  RangeMap(const RangeMap&) = delete;
  RangeMap& operator=(const RangeMap&) = delete;

  bool empty() const { return cells_.empty(); }
  std::size_t size() const { return cells_.size(); }
  void clear() {
    cells_.clear();
    shortcuts_ = std::vector<Shortcut>();
  }

  /// A quick look for a cell that is exactly `range`. It may miss one, but seldom one that `update`
  /// has met twice, and never the only one. Do not change the value to `Value{}`.
  const Value* lookup(ByteRange range) const { return value_at(*this, range); }
  Value* lookup(ByteRange range) { return value_at(*this, range); }

  /// The value of the first cell in `range`, or null.
  const Value* first_in(ByteRange range) const {
    const auto cell = search(*this, range);
    const bool found = cell != cells_.end() && range.overlaps({cell->second.begin, cell->first});
    return found ? &cell->second.value : nullptr;
  }

  /// Whether more than `count` cells lie in `range`, wholly or in part.
  bool has_more_than(std::size_t count, ByteRange range) const {
    if (size() <= count) return false;
    auto cell = search(*this, range);
    for (; cell != cells_.end() && cell->second.begin < range.end; ++cell) {
      if (count-- == 0) return true;
      if (cell->first >= range.end) break;
    }
    return false;
  }

  /// Calls `visit(bytes, value)` for the part of each cell that lies in `range`, in order.
  template <class Visit>
  void visit(ByteRange range, Visit visit) const {
    if (range.empty()) return;
    for (auto cell = search(*this, range); cell != cells_.end() && cell->second.begin < range.end;
         ++cell) {
      visit(ByteRange{std::max(cell->second.begin, range.begin), std::min(cell->first, range.end)},
            cell->second.value);
      if (cell->first >= range.end) break;
    }
  }

  /// Calls `change(bytes, value)` for each part of `range` that has one value, in order. That
  /// includes the parts which no cell covers. Equal neighbours then merge, unless `range` is
  /// exactly one cell.
  template <class Change>
  void update(ByteRange range, Change change) {
    if (range.empty()) return;
    auto cell = search(*this, range);
    if (cell != cells_.end() && range == ByteRange{cell->second.begin, cell->first}) {
      change(range, cell->second.value);
      if (cell->second.value != Value{}) return add_shortcut(cell);
      erase(cell);
      return;
    }
    for (std::size_t at = range.begin; at < range.end;) {
      cell = isolate(cell, at, range.end);
      const ByteRange bytes{at, cell->first};
      change(bytes, cell->second.value);
      at = bytes.end;
      cell = tidy(cell);
    }
    if (cell != cells_.end() && cell->second.begin == range.end) absorb_previous(cell);
  }

  void assign(ByteRange range, const Value& value) {
    update(range, [&](ByteRange /*bytes*/, Value& old) { old = value; });
  }

  /// Calls `change(value)` for every cell, and merges equal neighbours.
  template <class Change>
  void update_cells(Change change) {
    for (auto cell = cells_.begin(); cell != cells_.end();) {
      change(cell->second.value);
      cell = tidy(cell);
    }
  }

  /// Whether the cells are apart, in order and all needed, and every shortcut leads to its cell.
  bool valid() const {
    std::size_t previous_end = 0;
    for (const auto& [end, cell] : cells_) {
      if (cell.begin < previous_end || cell.begin >= end || cell.value == Value{}) return false;
      previous_end = end;
    }
    return std::ranges::all_of(shortcuts_, [&](const Shortcut& each) {
      return each.end == kNone || cells_.find(each.end) == each.cell;
    });
  }

 private:
  struct Cell {
    std::size_t begin;
    Value value;
    std::size_t place = 0;  ///< Among the shortcuts, if it has one.
  };
  /// By their ends, so that one search finds the first cell that reaches beyond a byte.
  using Cells = std::map<std::size_t, Cell>;
  using Iterator = typename Cells::iterator;

  static constexpr std::size_t kNone = SIZE_MAX - 1;  ///< No range ends there.
  struct Shortcut {
    std::size_t end = kNone;
    Iterator cell = {};
  };

  /// Adjacent slices of one size get adjacent places, which keeps the table in the cache.
  std::size_t place_of(ByteRange range) const {
    const std::size_t number = range.end >> (std::bit_width((range.end - range.begin) | 1) - 1);
    return (number + (number >> std::countr_zero(shortcuts_.size()))) & (shortcuts_.size() - 1);
  }

  const Shortcut* shortcut_to(ByteRange range) const {
    if (shortcuts_.empty()) return nullptr;
    const Shortcut& found = shortcuts_[place_of(range)];
    return found.end == range.end && found.cell->second.begin == range.begin ? &found : nullptr;
  }

  template <class Self>
  static auto value_at(Self& self, ByteRange range)
      -> decltype(&self.cells_.begin()->second.value) {
    if (self.size() == 1) {
      auto& [end, cell] = *self.cells_.begin();
      return range == ByteRange{cell.begin, end} ? &cell.value : nullptr;
    }
    const Shortcut* shortcut = self.shortcut_to(range);
    return shortcut != nullptr ? &shortcut->cell->second.value : nullptr;
  }

  /// The first cell to end after the range begins.
  template <class Self>
  static auto search(Self& self, ByteRange range) -> decltype(self.cells_.end()) {
    if (const Shortcut* shortcut = self.shortcut_to(range)) return shortcut->cell;
    if (self.empty() || self.cells_.rbegin()->first <= range.begin) return self.cells_.end();
    return self.cells_.upper_bound(range.begin);
  }

  void add_shortcut(Iterator cell) {
    constexpr std::size_t kFewestCells = 8;
    if (size() < kFewestCells) return;
    drop_shortcut(cell);
    if (shortcuts_.size() < 2 * size()) shortcuts_.assign(std::bit_ceil(4 * size()), {});
    cell->second.place = place_of({cell->second.begin, cell->first});
    shortcuts_[cell->second.place] = {cell->first, cell};
  }

  void drop_shortcut(Iterator cell) {
    if (shortcuts_.empty()) return;
    if (std::size_t& end = shortcuts_[cell->second.place].end; end == cell->first) end = kNone;
  }

  Iterator erase(Iterator cell) {
    drop_shortcut(cell);
    return cells_.erase(cell);
  }

  /// Drops a cell that has changed, or merges it with the one before, if it can. Returns the next.
  Iterator tidy(Iterator cell) {
    return cell->second.value == Value{} ? erase(cell) : std::next(absorb_previous(cell));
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
    const auto previous = std::prev(cell);
    if (previous->first == cell->second.begin && previous->second.value == cell->second.value) {
      cell->second.begin = previous->second.begin;
      erase(previous);
    }
    return cell;
  }

  Cells cells_;
  std::vector<Shortcut> shortcuts_;  ///< A hash table of cells by their ranges. It may lack any.
};

}  // namespace devhal::detail
