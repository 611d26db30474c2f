#include "core/history.h"

#include <algorithm>
#include <utility>

namespace devhal::detail {

bool History::changes_hands(const Timeline* timeline, ByteRange range, Access access) const {
  // The last use that is the timeline's own or conflicts decides, in the list or in each cell.
  const auto decide = [&](bool& verdict, User user) {
    if (user.point.timeline == timeline) verdict = false;
    if (must_follow(user, timeline, access)) verdict = true;
  };
  bool changes = false;
  for (const Entry& use : list_) {
    if (use.range.overlaps(range)) decide(changes, {use.point, use.access});
  }
  if (!index_) return changes;
  index_->cells.visit(range, [&](ByteRange /*bytes*/, const Users& users) {
    bool here = false;
    for (const User& user : users) decide(here, user);
    changes = changes || here;
  });
  return changes;
}

void History::fence(Point point, ByteRange range) {
  if (range.empty()) return;
  const auto is_implied = [&](Point old) {
    return (old.timeline == point.timeline && old.seq <= point.seq) || old.settled();
  };
  list_.erase_if(
      [&](const Entry& old) { return range.contains(old.range) && is_implied(old.point); });
  if (!index_ && list_.size() < kMostListed) return list_.push_back({point, range, Access::write});
  cells().update(range, [&](ByteRange /*bytes*/, Users& users) {
    users.erase_if([&](const User& old) { return is_implied(old.point); });
    users.push_back({point, Access::write});
  });
}

Clock History::pending() const {
  Clock clock;
  visit(kAllBytes, [&](const Entry& use) {
    if (!use.point.complete()) clock.advance(use.point);
  });
  return clock;
}

void History::drop_settled(Users& users) {
  users.erase_if([](const User& old) { return old.point.settled(); });
}

void History::collect_from_index(const Timeline* timeline, ByteRange range, Access access,
                                 Clock& waits) const {
  index_->cells.visit(range, [&](ByteRange /*bytes*/, const Users& users) {
    collect(users, timeline, access, waits);
  });
}

void History::record_in_index(const Entry& use) {
  const User user{use.point, use.access};
  cells().update(use.range, [&](ByteRange bytes, Users& users) {
    if (bytes != use.range) drop_settled(users);  // So that the cells can merge.
    add(users, user);
  });
  if (index_->cells.size() != 1) return;
  // Work on slices has given way to work on the whole.
  SmallVector<Entry, 2> list;
  visit(kAllBytes, [&](const Entry& each) { list.push_back(each); });
  if (list.size() >= kMostListed) return;
  list_ = std::move(list);
  index_.reset();
}

RangeMap<History::Users>& History::cells() {
  constexpr std::size_t kFewestToSweep = 64;
  if (!index_) {
    auto index = std::make_unique<Index>();
    for (const Entry& use : list_) {
      index->cells.update(use.range, [&](ByteRange /*bytes*/, Users& users) {
        users.push_back({use.point, use.access});
      });
    }
    index_ = std::move(index);
    list_.clear();
  }
  if (index_->cells.size() >= std::max(index_->sweep_at, kFewestToSweep)) {
    index_->cells.update_cells(drop_settled);
    index_->sweep_at = std::max(index_->sweep_at, 2 * index_->cells.size());
  }
  return index_->cells;
}

}  // namespace devhal::detail
