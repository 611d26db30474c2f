#pragma once

#include <cstddef>
#include <cstdint>

#include "core/point.h"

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
};

inline constexpr ByteRange kAllBytes{0, SIZE_MAX};

enum class Access : std::uint8_t { read, write };

/// The unsettled reads and writes of one allocation. Not thread-safe.
class History {
 public:
  struct Entry {
    Point point;
    ByteRange range;
    Access access;
  };

  /// Beyond this many uses, those of one stream and kind merge. That can only add waits.
  static constexpr std::size_t kMostUses = 2048;

  bool empty() const { return uses_.empty(); }
  const Entry* begin() const { return uses_.begin(); }
  const Entry* end() const { return uses_.end(); }
  void clear() { uses_.clear(); }

  /// Adds to `waits` the points that an access on `timeline` must run after.
  void collect(const Timeline* timeline, ByteRange range, Access access, Clock& waits) const {
    for (const Entry& use : uses_) {
      if (use.point.timeline == timeline) continue;
      if (access == Access::read && use.access == Access::read) continue;
      if (use.range.overlaps(range) && !use.point.settled()) waits.advance(use.point);
    }
  }

  /// Whether an access on `timeline` would be its first since another stream's conflicting one,
  /// complete or not.
  bool changes_hands(const Timeline* timeline, ByteRange range, Access access) const {
    for (const Entry* use = end(); use != begin();) {
      --use;
      if (!use->range.overlaps(range)) continue;
      if (use->point.timeline == timeline) return false;
      if (access == Access::write || use->access == Access::write) return true;
    }
    return false;
  }

  /// Notes an access that runs after all that `collect` named for it.
  void record(Point point, ByteRange range, Access access) {
    if (range.empty()) return;
    uses_.erase_if([&](const Entry& old) {
      const bool same = old.point.timeline == point.timeline;
      const bool implied = access == Access::write || (same && old.access == Access::read);
      return (implied && range.contains(old.range)) || old.point.settled();
    });
    if (uses_.size() >= kMostUses) [[unlikely]]
      coarsen();
    uses_.push_back({point, range, access});
  }

  /// Makes every later access to `range` run after `point`, whatever else is noted here.
  void fence(Point point, ByteRange range = kAllBytes) {
    uses_.erase_if([&](const Entry& old) {
      return old.point.timeline == point.timeline && old.point.seq <= point.seq &&
             range.contains(old.range);
    });
    uses_.push_back({point, range, Access::write});
  }

  /// The uses that are not known to be complete.
  Clock pending() const {
    Clock clock;
    for (const Entry& use : uses_) {
      if (!use.point.complete()) clock.advance(use.point);
    }
    return clock;
  }

 private:
  void coarsen();

  SmallVector<Entry, 2> uses_;
};

}  // namespace devhal::detail
