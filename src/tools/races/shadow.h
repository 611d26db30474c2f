#pragma once

#include <cstdint>
#include <map>

#include "core/history.h"
#include "tools/sites/call_site.h"

namespace devhal::detail::races {

/// One access, as the checker remembers it.
struct Touch {
  ByteRange range{0, 0};
  const char* op = nullptr;
  std::uint64_t count = 0;  ///< Its number in its lane. 0 for no access.
  std::uint32_t lane = 0;
  std::uint32_t thread = 0;  ///< Which submitted it.
  Site site = 0;
  Access access = Access::read;
};

/// For each byte of a block, its last write and each lane's last read since. Unlike a History it
/// forgets nothing on completion and never merges ranges, so its answers are exact.
class Shadow {
 public:
  /// Calls `visit` for the accesses that a new one must come after.
  template <class Visit>
  void conflicts(ByteRange range, Access access, Visit visit) {
    for (auto cell = first_in(range); cell != cells_.end() && cell->first < range.end; ++cell) {
      if (cell->second.write.count != 0) visit(cell->second.write);
      if (access == Access::write) {
        for (const Touch& read : cell->second.reads) visit(read);
      }
      if (cell->second.end >= range.end) break;
    }
  }

  void record(const Touch& touch) {
    const auto cell = first_in(touch.range);
    const bool fits = cell != cells_.end() && cell->first == touch.range.begin &&
                      cell->second.end == touch.range.end;
    fits ? cell->second.add(touch) : record_across_cells(touch);
  }

  void forget(ByteRange range);

  void clear() {
    if (cells_.size() != 1) return cells_.clear();
    Cell& only = cells_.begin()->second;  // The next owner is likely to use the same bytes.
    only.write.count = 0;
    only.reads.clear();
  }

 private:
  /// Bytes that have had the same accesses.
  struct Cell {
    void add(const Touch& touch) {
      if (touch.access == Access::write) {
        write = touch;
        return reads.clear();
      }
      for (Touch& read : reads) {
        if (read.lane == touch.lane) return void(read = touch);
      }
      reads.push_back(touch);
    }

    std::size_t end = 0;
    Touch write = {};
    SmallVector<Touch, 1> reads = {};
  };
  using Cells = std::map<std::size_t, Cell>;

  /// The first cell that ends after the range begins.
  Cells::iterator first_in(ByteRange range) {
    if (cells_.empty() || cells_.begin()->second.end > range.begin) return cells_.begin();
    const auto after = cells_.upper_bound(range.begin);
    return std::prev(after)->second.end > range.begin ? std::prev(after) : after;
  }
  /// Makes no cell cross `offset`, and returns the first from there on.
  Cells::iterator split(std::size_t offset);
  void record_across_cells(const Touch& touch);

  Cells cells_;  ///< By their first bytes.
};

}  // namespace devhal::detail::races
