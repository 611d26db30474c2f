// How streams wait for each other, and how the host waits for them.

#include <cstdio>

#include "base/last_error.h"
#include "base/text.h"
#include "runtime/registry.h"
#include "stream/device_state.h"
#include "stream/failures.h"
#include "stream/poison.h"
#include "stream/stream_state.h"

namespace devhal::detail {

bool StreamState::can_issue_now(Point wait, WaitFor purpose) const {
  if (synchronous_) return false;
  const StreamState& other = stream_of(wait);
  if (wait.complete()) return true;
  if (purpose == WaitFor::bytes && &other.device_ != &device_) return false;
  return other.issued() >= wait.seq && !other.markers_.deferred(wait.seq) &&
         device_.backend().can_wait_for(other.device_.backend());
}

void StreamState::mark_last_kernel() noexcept {
  if (unmarked_ == 0) return;
  try {
    const QuietErrors quiet;
    markers_.cover(std::exchange(unmarked_, 0));
  } catch (...) {  // A late marker serves too.
    device_.fail_if_fatal(std::current_exception());
  }
}

void StreamState::issue_waits(const Clock& waits, WaitFor purpose, std::uint64_t seq) noexcept {
  mark_last_kernel();
  if (purpose == WaitFor::bytes) prelude_ = seq;
  for (const Point& point : waits) {
    StreamState& other = stream_of(point);
    Wait wait(Wait::Kind::internal);
    other.wait_issued(point.seq, wait);
    bool ordered = point.complete();
    if (!ordered && !other.device_.failed() && can_issue_now(point, purpose)) {
      std::shared_ptr<Marker> marker;
      ordered = other.device_.guard([&] { marker = other.markers_.covering(point.seq); }) &&
                (!marker || device_.guard([&] {
                  queue_->wait(*marker);
                  if (borrowed()) mark(seq);
                }));
    }
    if (!ordered) other.wait_complete(point.seq, wait);
    follow_failures(point, {this, seq});
  }
}

void StreamState::drain_queue(std::uint64_t seq) {
  if (synchronous_) return;
  const std::shared_ptr<Marker> marker = queue_->record(false);
  Wait(Wait::Kind::internal).until([&] { return marker->poll(); }, device_.waiting_core());
  markers_.reach(seq - 1);
}

bool StreamState::ask_driver(std::uint64_t seq, bool may_drain) noexcept {
  if (completed() >= seq) return true;
  if (synchronous_ || issued() < seq) return false;
  const Unlocked unlocked;
  if (!device_.guard([&] { markers_.poll(seq, may_drain); })) {
    const FailurePtr fault = device_.fault();
    markers_.abandon([&](Uses host_writes) { set_poison(host_writes, fault); });
  }
  return completed() >= seq;
}

bool StreamState::idle() {
  const Unlocked unlocked(!synchronous_);
  mark_deferred();
  bool done = poll(submitted());
  if (done && exposed_.load(std::memory_order_relaxed)) {
    device_.guard([&] { done = queue_->probe(); });
  }
  device_.require_healthy();
  return done;
}

bool StreamState::wait_issued(std::uint64_t seq, Wait& wait) {
  if (completed() < seq) wait.set_cause({this, seq});
  return wait.until_reached(issued_, seq, signal_);
}

bool StreamState::wait_complete(std::uint64_t seq, Wait& wait) {
  const std::uint64_t refusals = device_.drains().refusals();
  const auto complete = [&] {
    if (poll(seq)) return true;
    if (wait.is_internal() || !markers_.deferred(seq)) return false;
    if (device_.drains().refusals() == refusals) return false;
    throw DeviceError(concat("cannot wait for another library's work on ", label(),
                             " while a graph is being captured; synchronize before the capture"));
  };
  return wait_issued(seq, wait) && wait.until(complete, device_.waiting_core());
}

void StreamState::await(std::uint64_t seq) {
  if (completed() >= seq) return;
  require_host_thread("allocating memory that is still in use");
  Wait wait(Wait::Kind::spinning, {}, "an allocation");
  wait_complete(seq, wait);
}

std::string StreamState::ops_in_flight() const {
  const std::uint64_t last = submitted();
  std::string names;
  for (std::uint64_t seq = completed() + 1; seq <= last; ++seq) {
    const RecentOp& recent = recent_[seq % recent_.size()];
    const std::uint64_t noted = recent.seq.load(std::memory_order_acquire);
    if (noted == seq) names += concat(names.empty() ? "" : ", ", recent.op.load());
    if (noted > seq && names.empty()) names = "...";
  }
  return names;
}

void wait_or_time_out(const char* action, Point point, Wait& wait) {
  StreamState& stream = stream_of(point);
  if (stream.wait_complete(point.seq, wait)) return;
  std::array<char, 32> seconds{};
  std::snprintf(seconds.data(), seconds.size(), "%g", wait.timeout());
  throw TimeoutError(concat(action, ": ", stream.label(), " is still busy after ", seconds.data(),
                            " s; its work goes on, and the wait can be repeated"));
}

void host_wait(const char* action, Point point, const races::Mark& mark, Timeout timeout,
               Wait::Kind kind) {
  require_host_thread(action);
  if (timeout || !stream_of(point).synchronous() || !point.complete()) {
    Wait wait(kind, timeout, action);
    wait_or_time_out(action, point, wait);
  }
  if (mark) races::host_has_waited(mark);
  if (any_poison()) sweep_poison(work_in_flight);
  stream_of(point).device().require_healthy();
  if (point.timeline->carries_failure()) {
    report_failures([&](Point follower) {
      return follower.timeline == point.timeline && follower.seq <= point.seq;
    });
  }
}

}  // namespace devhal::detail
