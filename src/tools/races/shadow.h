#pragma once

#include <cstdint>
#include <new>

#include "core/history.h"
#include "tools/sites/call_site.h"

namespace devhal::detail::races {

/// One access, as the checker remembers it.
struct Touch {
  ByteRange range{0, 0};
  const char* op = nullptr;
  std::uint64_t count = 0;  ///< Its number in its strand.
  std::uint32_t strand = 0;
  std::uint32_t thread = 0;  ///< Which submitted it.
  CallStack stack{};
  Access access = Access::read;

  friend bool operator==(const Touch&, const Touch&) = default;
};

/// For each byte of a block, its last write and each strand's last read since. Unlike a History it
/// forgets nothing on completion, so its answers do not depend on timing.
class Shadow {
 public:
  /// Calls `visit` for the accesses that a new one must come after.
  template <class Visit>
  void conflicts(ByteRange range, Access access, Visit visit) const {
    const auto visit_each = [&](ByteRange /*bytes*/, const Touches& touches) {
      for (const Touch& old : touches) {
        if (access == Access::write || old.access == Access::write) visit(old);
      }
    };
    if (!cells_.empty()) return cells_.visit(range, visit_each);
    if (range.overlaps(only_range_)) visit_each(range, only_touches_);
  }

  /// Adds the access that `make()` returns. It is built in place, since copying a new one stalls
  /// the processor for as long as the rest of a check takes.
  template <class Make>
  void record(ByteRange range, Access access, std::uint32_t strand, Make make) {
    const auto add = [&](ByteRange /*bytes*/, Touches& touches) {
      touches.erase_if([&](const Touch& old) {
        return access == Access::write || (old.access == Access::read && old.strand == strand);
      });
      new (touches.append()) Touch(make());
    };
    if (cells_.empty() && (only_touches_.empty() || range == only_range_)) {
      only_range_ = range;
      return add(range, only_touches_);
    }
    move_to_cells();
    cells_.update(range, add);
  }

  void forget(ByteRange range) {
    move_to_cells();
    cells_.assign(range, {});
  }
  void clear() {
    only_touches_.clear();
    if (!cells_.empty()) cells_.clear();
  }

 private:
  using Touches = SmallVector<Touch, 2>;

  void move_to_cells() {
    if (only_touches_.empty()) return;
    cells_.assign(only_range_, only_touches_);
    only_touches_.clear();
  }

  // Most blocks are only ever accessed in one range, which is kept here while there are no cells.
  ByteRange only_range_{0, 0};
  Touches only_touches_;
  RangeMap<Touches> cells_;
};

}  // namespace devhal::detail::races
