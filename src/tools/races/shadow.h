#pragma once

#include <cstdint>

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
    cells_.visit(range, [&](ByteRange /*bytes*/, const Touches& touches) {
      for (const Touch& old : touches) {
        if (access == Access::write || old.access == Access::write) visit(old);
      }
    });
  }

  void record(const Touch& touch) {
    cells_.update(touch.range, [&](ByteRange /*bytes*/, Touches& touches) {
      touches.erase_if([&](const Touch& old) {
        return touch.access == Access::write ||
               (old.access == Access::read && old.strand == touch.strand);
      });
      touches.push_back(touch);
    });
  }

  void forget(ByteRange range) { cells_.assign(range, {}); }
  void clear() { cells_.clear(); }

 private:
  using Touches = SmallVector<Touch, 2>;

  RangeMap<Touches> cells_;
};

}  // namespace devhal::detail::races
