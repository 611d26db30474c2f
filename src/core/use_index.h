#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/range_map.h"
#include "devhal/detail/small_vector.h"

namespace devhal::detail {

enum class Access : std::uint8_t { read, write };

/// For each byte of a block, its last write and each stream's last read since. Not thread-safe.
///
/// A `User` has an `Access access`, and these functions:
///
///     is_after(other)      It is on the other's stream, and not earlier
///     knows_all_of(other)  So it is, and it follows whatever the other had to follow
///     obsolete()           It may be forgotten
///
/// A write leaves one cell where there were many, but a read does not, so reading many cells again
/// and again would be quadratic. Such a read is kept aside instead, and its stream's next one looks
/// only at other bytes and at the writes that have come since.
template <class User, std::uint32_t kUsualUsers>
class UseIndex {
 public:
  using Users = SmallVector<User, kUsualUsers>;  ///< Oldest first.

  std::size_t size() const { return cells_.size() + wide_reads_.size(); }
  void clear() {
    cells_.clear();
    wide_reads_.clear();
  }

  /// Calls `visit(bytes, user)` for all that is noted in `range`. A use may come in several pieces.
  template <class Visit>
  void visit(ByteRange range, Visit visit) const {
    cells_.visit(range, [&](ByteRange bytes, const Users& users) {
      for (const User& user : users) visit(bytes, user);
    });
    for (const WideRead& read : wide_reads_) {
      if (read.range.overlaps(range)) visit(read.range, read.user);
    }
  }

  /// Calls `visit(users)` with lists, each oldest first, that hold every use which `user` must
  /// follow and is not known to. Each use in them overlaps `range`.
  template <class Visit>
  void visit_for(const User& user, ByteRange range, Visit visit) const {
    const Users* users = wide_reads_.empty() ? cells_.lookup(range) : nullptr;
    users != nullptr ? visit(std::span<const User>(*users)) : search_for(user, range, visit);
  }

  /// Notes a use that follows all that `visit_for` has named. Returns false if that was quick, and
  /// the size has not changed.
  bool record(const User& user, ByteRange range) {
    Users* users = wide_reads_.empty() ? cells_.lookup(range) : nullptr;
    users != nullptr ? add(*users, user) : search_and_record(user, range);
    return users == nullptr;
  }

  /// Calls `change(users)` for each part of `range`.
  template <class Change>
  void update(ByteRange range, Change change) {
    std::erase_if(wide_reads_, [&](const WideRead& read) {
      if (read.range.overlaps(range)) add_to_cells(read.user, read.range);
      return read.range.overlaps(range);
    });
    sweep_if_doubled();
    cells_.update(range, [&](ByteRange /*bytes*/, Users& users) { change(users); });
  }

 private:
  static constexpr std::size_t kWideCells = 16;
  static constexpr std::size_t kMostWideReads = 64;

  struct WideRead {
    User user;
    ByteRange range;
    Users later_writes = {};  ///< Other streams' last ones that overlap it.
  };

  static void drop_obsolete(Users& users) {
    users.erase_if([](const User& old) { return old.obsolete(); });
  }

  static void add(Users& users, const User& user) {
    if (user.access == Access::write) users.clear();
    users.erase_if(
        [&](const User& old) { return old.access == Access::read && user.is_after(old); });
    // Asking may cost a cache miss, so it waits until the list would take the heap.
    if (users.size() >= kUsualUsers) drop_obsolete(users);
    users.push_back(user);
  }

  /// The parts of `range` that lie before and after `other`, which overlaps it.
  static std::array<ByteRange, 2> outside(ByteRange range, ByteRange other) {
    return {{{range.begin, other.begin}, {other.end, range.end}}};
  }

  template <class Visit>
  [[gnu::noinline]] void search_for(const User& user, ByteRange range, Visit visit) const {
    const auto visit_cells = [&](ByteRange part) {
      cells_.visit(part, [&](ByteRange /*bytes*/, const Users& users) {
        visit(std::span<const User>(users));
      });
    };
    const auto known = std::ranges::find_if(wide_reads_, [&](const WideRead& read) {
      return user.access == Access::read && read.range.overlaps(range) &&
             user.knows_all_of(read.user) &&
             (read.later_writes.empty() || range.contains(read.range));
    });
    if (known != wide_reads_.end()) {
      visit(std::span<const User>(known->later_writes));
      for (const ByteRange part : outside(range, known->range)) visit_cells(part);
      return;
    }
    visit_cells(range);
    for (const WideRead& read : wide_reads_) {
      if (user.access == Access::write && read.range.overlaps(range))
        visit(std::span(&read.user, 1));
    }
  }

  [[gnu::noinline]] void search_and_record(const User& user, ByteRange range) {
    if (range.empty()) return;
    if (user.access == Access::write) {
      note_write(user, range);
    } else if (keep_aside(user, range)) {
      return;
    }
    sweep_if_doubled();
    cells_.update(range, [&](ByteRange bytes, Users& users) {
      if (bytes != range) drop_obsolete(users);  // So that the cells can merge.
      add(users, user);
    });
  }

  void note_write(const User& user, ByteRange range) {
    std::erase_if(wide_reads_, [&](const WideRead& read) {
      return range.contains(read.range) || read.user.obsolete();
    });
    for (WideRead& read : wide_reads_) {
      if (!read.range.overlaps(range) || user.is_after(read.user)) continue;
      read.later_writes.erase_if([&](const User& old) { return user.knows_all_of(old); });
      read.later_writes.push_back(user);
    }
  }

  /// Returns whether a read is wide. It then takes the place of its stream's that it overlaps.
  bool keep_aside(const User& user, ByteRange range) {
    if (!cells_.has_more_than(kWideCells, range)) return false;
    const std::size_t replaced = std::erase_if(wide_reads_, [&](const WideRead& old) {
      if (!old.range.overlaps(range) || !user.is_after(old.user)) return false;
      for (const ByteRange part : outside(old.range, range)) add_to_cells(old.user, part);
      return true;
    });
    if (replaced == 0) {  // It has just looked at every cell anyway.
      cells_.update(range, [](ByteRange /*bytes*/, Users& users) { drop_obsolete(users); });
      if (!cells_.has_more_than(kWideCells, range)) return false;
    }
    if (wide_reads_.size() == kMostWideReads) {
      add_to_cells(wide_reads_.front().user, wide_reads_.front().range);
      wide_reads_.erase(wide_reads_.begin());
    }
    wide_reads_.push_back({user, range});
    return true;
  }

  /// For a read that was kept aside. The cells may hold later uses, which it must not replace.
  void add_to_cells(const User& read, ByteRange range) {
    cells_.update(range, [&](ByteRange /*bytes*/, Users& users) {
      users.erase_if(
          [&](const User& old) { return old.access == Access::read && read.is_after(old); });
      if (users.size() >= kUsualUsers) drop_obsolete(users);
      users.push_back(read);
    });
  }

  void sweep_if_doubled() {
    if (cells_.size() < sweep_at_) return;
    cells_.update_cells(drop_obsolete);
    sweep_at_ = std::max(sweep_at_, 2 * cells_.size());
  }

  RangeMap<Users> cells_;
  std::vector<WideRead> wide_reads_;
  std::size_t sweep_at_ = 64;
};

}  // namespace devhal::detail
