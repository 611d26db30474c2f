#include "stream/stream_state.h"

#include <pthread.h>

#include <system_error>
#include <thread>

#include "base/last_error.h"
#include "base/text.h"
#include "stream/failures.h"
#include "stream/submit.h"
#include "tools/dump/dump.h"

namespace devhal::detail {

using namespace std::chrono_literals;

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

struct StreamState::WaitTask {
  WaitTask(Clock&& points, WaitFor reason) : waits(std::move(points)), purpose(reason) {}
  void run(StreamState& stream, std::uint64_t seq) const noexcept {
    stream.issue_waits(waits, purpose, seq);
  }
  Clock waits;
  WaitFor purpose;
};

StreamState::StreamState(DeviceState& device)
    : device_(device),
      synchronous_(device.backend().synchronous()),
      issued_(synchronous_ ? completed_ : issued_if_asynchronous_),
      markers_(completed_, issued_, device.drains()) {}

void StreamState::open(std::unique_ptr<Queue> queue, std::string label, bool borrowed) {
  {
    const std::lock_guard lock(label_lock_);
    label_ = std::move(label);
    watch_.first_seq = submitted() + 1;
    watch_.trace = 0;
  }
  const std::lock_guard lock(lock_);
  queue_ = std::move(queue);
  markers_.attach(queue_.get(), !borrowed);
  borrowed_ = borrowed;
  hands_over_ = borrowed;
  unmarked_ = 0;
  exposed_ = borrowed;
  closed_ = false;
  clock_.clear();
}

void StreamState::close() noexcept {
  if (watch_.lane != nullptr) races::leave(*this);
  if (device_.inherited()) return;
  const Unlocked unlocked(!synchronous_);
  own_frontier();  // A buffer that was made here may be freed while native work still uses it.
  std::unique_lock lock(lock_);
  closed_ = true;
  room_through_ = 0;
  if (ring_) return wake_thread();
  if (poll(submitted())) {
    lock.unlock();
    return retire();
  }
  try {
    start_thread();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it stays open, and harmless.
  }
}

void StreamState::retire() noexcept {
  std::unique_ptr<Queue> queue;
  {
    const std::lock_guard lock(lock_);
    exposed_ = false;
    markers_.attach(nullptr, false);
    queue = std::move(queue_);
    ring_.reset();
  }
  queue.reset();
  device_.recycle(*this);
}

std::string StreamState::label() const {
  const std::lock_guard lock(label_lock_);
  return label_;
}

void StreamState::submit_wait(Point point, const races::Mark& mark) {
  order_after(point);
  if (mark) races::stream_waits(*this, mark);
}

void StreamState::order_after(Point point) {
  const Unlocked unlocked(!synchronous_);
  const std::unique_lock lock = lock_for_submit("wait");
  if (tracing()) trace::note_wait(*this, point);
  if (point.timeline == this || clock_.covers(point) || point.settled()) return;
  const std::uint64_t last = submitted();
  const bool direct = can_issue_now(point, WaitFor::order) && issued() == last;
  if (!direct && !ring_) start_thread();
  Clock waits;
  waits.advance(point);
  // One that the driver makes for another device does not stand for a wait for its bytes.
  const DeviceState& other = stream_of(point).device_;
  if (synchronous_ || &other == &device_ || !device_.backend().can_wait_for(other.backend())) {
    remember(waits);
  }
  submitted_.store(last + 1, std::memory_order_release);
  if (direct) {
    issue_waits(waits, WaitFor::order, last + 1);
    publish(last + 1);
  } else {
    enqueue_waits(std::move(waits), WaitFor::order, last + 1);
    announce(last + 1);
  }
}

Point StreamState::borrowed_frontier(bool alive) noexcept {
  if (!exposed_.load(std::memory_order_relaxed)) return latest(*this);  // After a fork.
  const Unlocked unlocked;
  bool usable = false;
  if (alive || !queue_->may_vanish()) device_.guard([&] { usable = !queue_->captured(); });
  return point_for_native_work(!usable);
}

Point StreamState::point_for_native_work(bool deferred) noexcept {
  const Unlocked unlocked;
  const std::lock_guard lock(lock_);
  const std::uint64_t last = submitted();
  // Work that is held back will be issued after the native work, and so stands for it.
  if (closed_ || issued() != last) return {this, last};
  submitted_.store(last + 1, std::memory_order_release);
  if (deferred) {
    device_.guard([&] { markers_.defer(last + 1); });
  } else if (borrowed() || !queue_->sees_native_work()) {
    device_.guard([&] { mark(last + 1); });
  }
  publish(last + 1);
  return {this, last + 1};
}

void StreamState::wait_for_room(std::unique_lock<SpinLock>& lock) {
  for (;;) {
    if (closed_) throw DeviceError("the stream was dropped while work was being submitted to it");
    room_through_ = issued() + TaskRing::kSlots;
    if (submitted() + 2 <= room_through_) return;
    // Waiting for many slots at once lets both threads work in long runs.
    const std::uint64_t target = submitted() - TaskRing::kSlots / 2;
    lock.unlock();
    {
      Wait wait(Wait::Kind::spinning, {}, "a full queue");
      wait_issued(target, wait);
    }
    lock.lock();
  }
}

void StreamState::enqueue_waits(Clock&& waits, WaitFor purpose, std::uint64_t seq) {
  ring_->emplace<WaitTask>(seq, std::move(waits), purpose);
}

bool StreamState::skip(const char* op, Uses uses, std::uint64_t seq) {
  FailurePtr failure = device_.fault();
  if (!failure && seq <= drop_through_.load(std::memory_order_relaxed)) {
    failure = silent_failure(concat(op, " on ", label(), " was dropped at exit"));
  }
  if (!failure) failure = find_poison(uses);
  if (!failure) return false;
  follow_failure(*failure, {this, seq});
  set_poison(uses, failure);
  return true;
}

void StreamState::keep_error(const char* op, Uses uses, std::uint64_t seq,
                             const Layouts& layouts) noexcept {
  std::exception_ptr error = std::current_exception();
  if (device_.fail_if_fatal(error)) return set_poison(uses, device_.fault());
  std::string message = concat(op, " failed on ", label(), ": ", describe(error));
  message += dump_work(*this, op, message, uses, layouts);
  note_error(message);
  set_poison(uses, add_failure({this, seq}, std::move(message), std::move(error)));
}

void StreamState::throw_error(const char* op, Uses uses, std::uint64_t seq,
                              const Layouts& layouts) {
  const std::exception_ptr error = std::current_exception();
  std::string message = concat(op, " failed on ", label(), ": ", describe(error));
  if (!device_.fail_if_fatal(error) && is_failure_of_work(error)) {
    message += dump_work(*this, op, message, uses, layouts);
  }
  publish(seq);
  device_.require_healthy();
  if (is_failure_of_work(error)) throw DeviceError(message);
  throw;
}

void StreamState::start_thread() {
  ring_ = std::make_unique_for_overwrite<TaskRing>();
  try {
    std::thread([this] { work(); }).detach();
  } catch (const std::system_error& error) {
    ring_.reset();
    throw DeviceError(concat("cannot start a thread for ", label(), ": ", error.what(),
                             "; drop some streams, or raise the limit on threads"));
  }
}

void StreamState::wake_thread() {
  asleep_.store(0, std::memory_order_release);
  futex_wake_all(asleep_);
}

void StreamState::work() {
  pthread_setname_np(pthread_self(), "devhal-stream");
  is_stream_thread = true;
  own_stream = this;
  while (wait_for_work()) {
    const std::uint64_t last = queued_.load(std::memory_order_acquire);
    for (std::uint64_t seq = issued() + 1; seq <= last; ++seq) {
      ring_->consume(seq, *this);
      if (borrowed()) [[unlikely]]
        device_.guard([&] { markers_.cover(seq); });  // It may stand for the owner's work.
      publish(seq);
    }
    // Following a submitter task by task would take the ring's cache lines from under it.
    for (int i = 0; i < 24; ++i) cpu_relax();
  }
  Wait wait(Wait::Kind::internal);
  wait_complete(submitted(), wait);
  retire();
}

bool StreamState::wait_for_work() {
  // While the ring is empty, submitters advance `issued`. So read it second.
  const auto has_work = [this] {
    const std::uint64_t last = queued_.load(std::memory_order_acquire);
    return last > issued();
  };
  for (;;) {
    for (Spinner spinner; spinner.spin(100us);) {
      if (has_work()) return true;
    }
    {
      const std::lock_guard lock(lock_);
      if (has_work()) return true;
      if (closed_) return false;
      asleep_.store(1, std::memory_order_relaxed);
    }
    while (asleep_.load(std::memory_order_acquire) != 0) futex_wait(asleep_, 1);
  }
}

}  // namespace devhal::detail
