#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/point.h"
#include "core/use_index.h"

namespace devhal::detail {

/// The unsettled reads and writes of one allocation, exact to the byte. Most blocks have one or
/// two, which stand in a list. Beyond a few, they move to a range index. Not thread-safe.
class History {
 public:
  struct Entry {
    Point point;
    ByteRange range;
    Access access;
  };

  bool empty() const { return list_.empty() && !index_; }
  void clear() {
    list_.clear();
    index_.reset();
  }

  /// Calls `visit(entry)` for the uses that overlap `range`. A use may come in several pieces.
  template <class Visit>
  void visit(ByteRange range, Visit visit) const {
    for (const Entry& use : list_) {
      if (use.range.overlaps(range)) visit(use);
    }
    if (!index_) return;
    index_->visit(range, [&](ByteRange bytes, const User& user) {
      visit(Entry{user.point, bytes, user.access});
    });
  }

  /// Adds to `waits` the points that an access on `timeline` must run after. It does not ask which
  /// are settled, since each look at another stream's progress costs a cache miss.
  void collect(const Timeline* timeline, ByteRange range, Access access, Clock& waits) const {
    if (index_) [[unlikely]] {
      return index_->visit_for(next_user(timeline, access), range,
                               [&](std::span<const User> users) {
                                 for (const User& old : users) {
                                   if (must_follow(old, timeline, access)) waits.advance(old.point);
                                 }
                               });
    }
    for (const Entry& use : list_) {
      if (must_follow({use.point, use.access}, timeline, access) && use.range.overlaps(range)) {
        waits.advance(use.point);
      }
    }
  }

  /// Whether an access on `timeline` would be its first since another stream's conflicting one,
  /// complete or not.
  bool changes_hands(const Timeline* timeline, ByteRange range, Access access) const;

  /// Notes an access that runs after all that `collect` named for it.
  void record(Point point, ByteRange range, Access access) {
    if (range.empty()) return;
    if (index_) [[unlikely]] {
      if (index_->record({point, access}, range)) drop_needless_index();
      return;
    }
    list_.erase_if([&](const Entry& old) {
      return (supersedes({point, access}, {old.point, old.access}) && range.contains(old.range)) ||
             old.point.settled();
    });
    if (list_.size() >= kMostListed) [[unlikely]]
      return static_cast<void>(index().record({point, access}, range));
    list_.push_back({point, range, access});
  }

  /// Makes every later access to `range` run after `point`, whatever else is noted here.
  void fence(Point point, ByteRange range = kAllBytes);

  /// The uses that are not known to be complete.
  Clock pending() const;

  // For the pool, to which a freed block is all one range.

  /// Leaves nothing but a fence for each of `points`.
  void reset(const Clock& points) {
    clear();
    for (const Point& point : points) list_.push_back({point, kAllBytes, Access::write});
  }
  bool indexed() const { return index_ != nullptr; }
  /// Gives up the index, and with it the ranges. The two calls below need that.
  void flatten() {
    if (index_) reset(pending());
  }
  /// Whether no work but that of `timeline` (which may be null) is still to complete.
  bool ready_for(const Timeline* timeline) const {
    for (const Entry& use : list_) {
      if (use.point.timeline != timeline && !use.point.complete()) return false;
    }
    return true;
  }
  /// If it is `ready_for` the timeline, leaves only a fence for that one's last use.
  bool pass_to(Timeline* timeline) {
    std::uint64_t last_use = 0;
    for (const Entry& use : list_) {
      if (use.point.complete()) continue;
      if (use.point.timeline != timeline) return false;
      last_use = std::max(last_use, use.point.seq);
    }
    list_.clear();
    if (last_use != 0) list_.assign_one({{timeline, last_use}, kAllBytes, Access::write});
    return true;
  }

 private:
  static constexpr std::size_t kMostListed = 6;

  struct User {
    Point point;
    Access access;

    bool is_after(const User& other) const {
      return point.timeline == other.point.timeline && point.seq >= other.point.seq;
    }
    bool knows_all_of(const User& other) const { return is_after(other); }
    bool obsolete() const { return point.settled(); }

    friend bool operator==(const User&, const User&) = default;
  };
  using Index = UseIndex<User, 3>;

  static User next_user(const Timeline* timeline, Access access) {
    return {{const_cast<Timeline*>(timeline), UINT64_MAX}, access};
  }
  static bool must_follow(User old, const Timeline* timeline, Access access) {
    return old.point.timeline != timeline &&
           (access == Access::write || old.access == Access::write);
  }
  /// Whether, on the same bytes, whatever must follow `old` will do so by following `user`.
  static bool supersedes(User user, User old) {
    return user.access == Access::write ||
           (old.point.timeline == user.point.timeline && old.access == Access::read);
  }

  /// The index, made from the list if need be.
  Index& index();
  /// Goes back to the list once work on slices has given way to work on the whole.
  void drop_needless_index();

  SmallVector<Entry, 2> list_;  ///< Oldest first. Empty while there is an index.
  std::unique_ptr<Index> index_;
};

}  // namespace devhal::detail
