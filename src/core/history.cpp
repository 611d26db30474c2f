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
  index_->visit_for(next_user(timeline, access), range, [&](std::span<const User> users) {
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
  index().update(range, [&](Index::Users& users) {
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

History::Index& History::index() {
  if (index_) return *index_;
  auto index = std::make_unique<Index>();
  for (const Entry& use : list_) {
    index->update(use.range,
                  [&](Index::Users& users) { users.push_back({use.point, use.access}); });
  }
  list_.clear();
  return *(index_ = std::move(index));
}

void History::drop_needless_index() {
  if (index_->size() != 1) return;
  SmallVector<Entry, 2> list;
  visit(kAllBytes, [&](const Entry& each) { list.push_back(each); });
  if (list.size() >= kMostListed) return;
  list_ = std::move(list);
  index_.reset();
}

}  // namespace devhal::detail
