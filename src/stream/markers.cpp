#include "stream/markers.h"

#include <algorithm>

#include "drivers/common/calls.h"

namespace devhal::detail {
namespace {

/// A thread that exit halts in a driver's call must not keep a lock that the exiting thread needs.
struct MarkerLock {
  explicit MarkerLock(std::mutex& mutex) : lock(mutex) {}

  Call halts_before_the_lock;
  std::lock_guard<std::mutex> lock;
};

}  // namespace

void MarkerLog::attach(Queue* queue, bool may_mark_late) {
  const MarkerLock lock(mutex_);
  queue_ = queue;
  may_mark_late_ = may_mark_late;
  entries_.clear();
}

void MarkerLog::mark(std::uint64_t seq, bool timed, Uses host_writes,
                     std::shared_ptr<Marker>* result) {
  const MarkerLock lock(mutex_);
  append(seq, timed, host_writes);
  if (result != nullptr) *result = entries_.back().marker;
}

void MarkerLog::cover(std::uint64_t seq) {
  const MarkerLock lock(mutex_);
  if (completed_.load() < seq && !covers(seq)) append(seq, false, {});
}

void MarkerLog::append(std::uint64_t seq, bool timed, Uses host_writes) {
  constexpr std::size_t kFewestToPrune = 64;
  if (!deferrals_.empty() && !timed && queue_->captured()) return;  // The drain covers `seq` too.
  if (entries_.size() >= std::max(prune_at_, kFewestToPrune)) {
    // All that are complete must go, or the log of a device that lags would grow for ever.
    const auto complete = [](const Entry& old) { return old.marker->poll(); };
    const auto pending = complete(entries_.back())
                             ? entries_.end()
                             : std::partition_point(entries_.begin(), entries_.end() - 1, complete);
    if (pending != entries_.begin()) advance(std::prev(pending)->seq);
    prune_at_ = 2 * entries_.size();
  }
  entries_.push_back({seq, queue_->record(timed), {host_writes.begin(), host_writes.end()}});
  if (deferrals_.empty()) return;
  deferrals_.clear();
  first_deferred_ = UINT64_MAX;
}

void MarkerLog::defer(std::uint64_t seq) {
  const MarkerLock lock(mutex_);
  poll_drains(0, false);
  const std::uint64_t drain = drains_.next();
  if (deferrals_.empty()) first_deferred_ = seq;
  if (deferrals_.empty() || deferrals_.back().drain != drain) deferrals_.emplace_back();
  deferrals_.back() = {seq, drain};
}

std::shared_ptr<Marker> MarkerLog::covering(std::uint64_t seq) {
  const MarkerLock lock(mutex_);
  if (completed_.load() >= seq) return nullptr;
  if (!covers(seq)) mark_late();
  const auto entry = std::partition_point(entries_.begin(), entries_.end(),
                                          [&](const Entry& other) { return other.seq < seq; });
  return entry == entries_.end() ? nullptr : entry->marker;
}

void MarkerLog::poll(std::uint64_t seq, bool may_drain) {
  const MarkerLock lock(mutex_);
  poll_drains(seq, may_drain);
  retire_through(seq);
  if (completed_.load() >= seq || covers(seq) || deferred(seq)) return;
  const std::uint64_t issued = issued_.load();
  if (may_mark_late_ && queue_->idle()) {
    advance(issued);
  } else {
    mark_late();
  }
}

void MarkerLog::reach(std::uint64_t seq) {
  const MarkerLock lock(mutex_);
  advance(seq);
}

void MarkerLog::abandon(const std::function<void(Uses)>& spoil) {
  const MarkerLock lock(mutex_);
  for (const Entry& entry : entries_) spoil(entry.host_writes);
  entries_.clear();
  advance(issued_.load());
}

void MarkerLog::advance(std::uint64_t seq) {
  if (seq > completed_.load()) completed_.store(seq);
  while (!entries_.empty() && entries_.front().seq <= seq) entries_.pop_front();
  if (!deferred(seq)) return;
  std::erase_if(deferrals_, [&](const Deferral& old) { return old.seq <= seq; });
  first_deferred_ = deferrals_.empty() ? UINT64_MAX : seq + 1;
}

void MarkerLog::poll_drains(std::uint64_t seq, bool may_drain) {
  while (!deferrals_.empty() && drains_.finished(deferrals_.front().drain)) {
    advance(deferrals_.front().seq);
  }
  if (may_drain && deferred(seq)) drains_.demand(deferrals_.front().drain);
}

void MarkerLog::retire_through(std::uint64_t seq) {
  if (completed_.load() >= seq || entries_.empty()) return;
  // Markers complete in order, so one poll can retire many. Failing that, it looks further back.
  const auto wanted = std::partition_point(entries_.begin(), entries_.end() - 1,
                                           [&](const Entry& other) { return other.seq < seq; });
  for (auto count = wanted - entries_.begin() + 1; count > 0; count /= 8) {
    if (const Entry& entry = entries_[count - 1]; entry.marker->poll()) return advance(entry.seq);
  }
}

void MarkerLog::mark_late() {
  const std::uint64_t issued = std::min(issued_.load(), first_deferred_.load() - 1);
  if (may_mark_late_) {
    entries_.push_back({issued, queue_->record(false), {}});
  } else if (entries_.empty()) {  // Points without a marker gave this queue nothing.
    advance(issued);
  } else {
    entries_.push_back({issued, entries_.back().marker, {}});
  }
}

}  // namespace devhal::detail
