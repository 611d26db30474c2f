#include "stream/progress.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/lifecycle.h"
#include "base/text.h"
#include "stream/poison.h"

namespace devhal::detail {
namespace {

constinit std::atomic<const Progress*> newest{nullptr};

constinit SpinLock labels_lock;
HeldAcrossFork progress_across_fork(labels_lock);

bool is_behind_foreign_work(Point point) {
  while (point.timeline != nullptr && !point.complete()) {
    Progress& stream = progress_of(point);
    const Blockers& blockers = stream.blockers();
    stream.peek(blockers.last_native_work());
    if (blockers.may_run_native_work(stream.completed())) return true;
    const Point awaited = blockers.awaited();
    const std::uint64_t function = blockers.function();
    const std::uint64_t issued = stream.issued();
    if (issued >= point.seq) return false;
    if (function > issued) return true;
    point = awaited;
  }
  return false;
}

}  // namespace

Progress::Progress(DeviceState& device)
    : device_(device),
      synchronous_(device.backend().synchronous()),
      issued_(synchronous_ ? completed_ : issued_if_asynchronous_),
      older_(newest),
      markers_(completed_, issued_, device.drains()) {
  do {
    index_ = older_ != nullptr ? older_->index_ + 1 : 0;
  } while (!newest.compare_exchange_weak(older_, this));
}

void Progress::begin_stream(std::string label) {
  const std::lock_guard lock(labels_lock);
  label_ = std::move(label);
  first_seq_ = submitted() + 1;
}

std::string Progress::label() const {
  const std::lock_guard lock(labels_lock);
  return label_;
}

std::function<bool()> Progress::watch_all_issued() {
  std::vector<std::pair<const Progress*, std::uint64_t>> behind;
  for (const Progress* each = newest; each != nullptr; each = each->older_) {
    if (const std::uint64_t last = each->submitted(); each->issued() < last) {
      behind.emplace_back(each, last);
    }
  }
  return [behind = std::move(behind)] {
    return std::ranges::all_of(behind, [](auto end) { return end.first->issued() >= end.second; });
  };
}

bool Progress::all_complete() {
  for (const Progress* each = newest; each != nullptr; each = each->older_) {
    if (each->completed() < each->submitted()) return false;
  }
  return true;
}

bool Progress::ask_driver(std::uint64_t seq, bool may_drain) noexcept {
  if (completed() >= seq) return true;
  if (synchronous_ || issued() < seq) return false;
  const Unlocked unlocked;
  if (!device_.guard([&] { markers_.poll(seq, may_drain); })) {
    const FailurePtr fault = device_.fault();
    markers_.abandon([&](Uses host_writes) { set_poison(host_writes, fault); });
  }
  return completed() >= seq;
}

bool Progress::wait_issued(std::uint64_t seq, Wait& wait) {
  if (completed() < seq) wait.set_cause({this, seq});
  return wait.until_reached(issued_, seq, signal_);
}

bool Progress::wait_complete(std::uint64_t seq, Wait& wait) {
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

void Progress::wait_for_own_work(std::uint64_t seq, Wait& wait) {
  wait.set_cause({this, seq});
  wait.until([&] { return peek(seq) || is_behind_foreign_work({this, seq}); });
}

void Progress::await(std::uint64_t seq) {
  if (completed() >= seq) return;
  require_host_thread("allocating memory that is still in use");
  Wait wait(Wait::Kind::spinning, {}, "an allocation");
  wait_complete(seq, wait);
}

std::string Progress::ops_in_flight() const {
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

}  // namespace devhal::detail
