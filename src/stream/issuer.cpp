#include "stream/issuer.h"

#include "base/last_error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "stream/failures.h"

namespace devhal::detail {
namespace {

/// Other errors are about the call, and reach its caller as they are.
bool is_failure_of_work(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const DeviceError& failure) {
    return dynamic_cast<const OutOfMemoryError*>(&failure) == nullptr;
  } catch (...) {
    return false;
  }
}

}  // namespace

void Issuer::attach(std::unique_ptr<Queue> queue, bool borrowed) {
  queue_ = std::move(queue);
  progress_.markers().attach(queue_.get(), !borrowed);
  borrowed_ = borrowed;
  unmarked_ = 0;
}

std::unique_ptr<Queue> Issuer::detach() {
  progress_.markers().attach(nullptr, false);
  return std::move(queue_);
}

bool Issuer::can_issue_now(Point wait, WaitFor purpose) const {
  if (synchronous_) return false;
  Progress& other = progress_of(wait);
  if (wait.complete()) return true;
  if (purpose == WaitFor::bytes && &other.device() != &device_) return false;
  return other.issued() >= wait.seq && !other.markers().deferred(wait.seq) &&
         device_.backend().can_wait_for(other.device().backend());
}

void Issuer::mark_last_op() noexcept {
  if (unmarked_ == 0) return;
  try {
    const QuietErrors quiet;
    progress_.markers().cover(std::exchange(unmarked_, 0));
  } catch (...) {  // A late marker serves too.
    device_.fail_if_fatal(std::current_exception());
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): an internal wait never throws.
void Issuer::issue_waits(std::span<const Point> waits, WaitFor purpose,
                         std::uint64_t seq) noexcept {
  mark_last_op();
  if (purpose == WaitFor::bytes) prelude_ = seq;
  for (const Point& point : waits) {
    Progress& other = progress_of(point);
    Wait wait(Wait::Kind::internal);
    progress_.blockers().note_wait(point);
    other.wait_issued(point.seq, wait);
    bool ordered = point.complete();
    if (!ordered && !other.device().failed() && can_issue_now(point, purpose)) {
      std::shared_ptr<Marker> marker;
      ordered = other.device().guard([&] { marker = other.markers().covering(point.seq); }) &&
                (!marker || device_.guard([&] {
                  queue_->wait(*marker);
                  if (borrowed()) mark(seq);
                  if (other.blockers().may_run_native_work(other.completed()))
                    progress_.blockers().note_native_work(seq);
                }));
    }
    if (!ordered) other.wait_complete(point.seq, wait);
    follow_failures(point, {&progress_, seq});
  }
  progress_.blockers().end_wait();
}

void Issuer::drain_queue(std::uint64_t seq) {
  if (synchronous_) return;
  const std::shared_ptr<Marker> marker = queue_->record(false);
  Wait(Wait::Kind::internal).until([&] { return marker->poll(); }, device_.waiting_core());
  progress_.markers().reach(seq - 1);
}

bool Issuer::skip(const char* name, WorkKind kind, Uses uses, std::uint64_t seq) {
  FailurePtr failure = device_.fault();
  if (!failure && seq <= drop_through_.load(std::memory_order_relaxed)) {
    failure = silent_failure(concat(name, " on ", progress_.label(), " was dropped at exit"));
  }
  if (!failure) {
    failure = find_poison(uses);
    if (!failure) return false;
    // Poison speaks for skipped ops, but a function may have had other effects than its writes.
    if (kind == WorkKind::host_call) {
      add_notice({&progress_, seq},
                 concat(name, " was skipped on ", progress_.label(),
                        " for lack of its input, because ", failure->message),
                 failure);
    }
  }
  follow_failure(failure, {&progress_, seq});
  set_poison(uses, failure);
  sweep_poison(Progress::watch_all_issued);
  return true;
}

void Issuer::keep_error(const char* name, Uses uses, std::uint64_t seq,
                        const Layouts& layouts) noexcept {
  std::exception_ptr error = std::current_exception();
  if (device_.fail_if_fatal(error)) return set_poison(uses, device_.fault());
  std::string message = concat(name, " failed on ", progress_.label(), ": ", describe(error));
  notify_all(&Observer::work_failed, progress_, name, uses, layouts, message);
  message = printable(message, "\n\t");  // A dump keeps the exact text.
  note_error(message);
  set_poison(uses, add_failure({&progress_, seq}, std::move(message), std::move(error)));
}

void Issuer::throw_error(const char* name, Uses uses, std::uint64_t seq, const Layouts& layouts) {
  const std::exception_ptr error = std::current_exception();
  std::string message = concat(name, " failed on ", progress_.label(), ": ", describe(error));
  if (!device_.fail_if_fatal(error) && is_failure_of_work(error)) {
    notify_all(&Observer::work_failed, progress_, name, uses, layouts, message);
  }
  progress_.publish(seq);
  device_.require_healthy();
  if (is_failure_of_work(error)) throw DeviceError(message);
  throw;
}

}  // namespace devhal::detail
