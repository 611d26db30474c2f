#pragma once

#include <cstdint>

#include "core/use_index.h"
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

  bool is_after(const Touch& other) const { return strand == other.strand && count >= other.count; }
  /// Which waits count depends on the thread.
  bool knows_all_of(const Touch& other) const { return is_after(other) && thread == other.thread; }
  bool obsolete() const { return count == 0; }  ///< It is no access, and comes before all.

  friend bool operator==(const Touch&, const Touch&) = default;
};

/// For each byte of a block, its last write and each strand's last read since. Unlike a History it
/// forgets nothing on completion, so its answers do not depend on timing.
class Shadow {
 public:
  /// Calls `visit` for the accesses that a new one must come after.
  template <class Visit>
  void conflicts(const Touch& touch, Visit visit) const {
    index_.visit_for(touch, touch.range, [&](std::span<const Touch> touches) {
      for (const Touch& old : touches) {
        if (touch.access == Access::write || old.access == Access::write) visit(old);
      }
    });
  }

  void record(const Touch& touch) { index_.record(touch, touch.range); }
  void forget(ByteRange range) {
    index_.update(range, [](auto& touches) { touches.clear(); });
  }
  /// Forgets all. A block mostly comes back as a tensor of the same size, whose cell is then kept.
  void start_over(ByteRange first_use) {
    static constexpr Touch kNone{.access = Access::write};
    if (index_.size() != 1 || index_.record(kNone, first_use)) index_.clear();
  }

 private:
  UseIndex<Touch, 2> index_;
};

}  // namespace devhal::detail::races
