#include "stream/submit.h"

#include "stream/host_wait.h"

namespace devhal::detail {

void StreamState::submit_wait(Point point, const Moment& moment) {
  require_host_thread("wait");
  device().require_healthy();
  if (const auto capture = any_capture() ? own_capture() : nullptr) [[unlikely]]
    return capture->add_wait(point, moment);
  const Unlocked unlocked(!synchronous());
  const std::unique_lock lock = lock_with_room();
  notify(&Observer::stream_waits, *this, point, moment);
  if (point.timeline == this || clock_.covers(point) || point.settled()) return;
  const std::uint64_t last = submitted();
  const bool direct = issuer_.can_issue_now(point, WaitFor::order) && issued() == last;
  if (!direct) thread_.reserve(1);
  Clock waits;
  waits.advance(point);
  // A wait that the driver makes for another device does not stand for a wait for its bytes.
  const DeviceState& other = progress_of(point).device();
  if (synchronous() || &other == &device() || !device().backend().can_wait_for(other.backend())) {
    remember(waits);
  }
  submitted_.store(last + 1, std::memory_order_release);
  if (direct) {
    issuer_.issue_waits(waits, WaitFor::order, last + 1);
    publish(last + 1);
  } else {
    thread_.add_waits(waits, WaitFor::order);
    thread_.announce(last + 1);
  }
}

void StreamState::wait_for_room(std::unique_lock<SpinLock>& lock) {
  for (;;) {
    if (closed_) throw DeviceError("the stream was dropped while work was being submitted to it");
    room_through_ = issued() + TaskThread::kMostTasks;
    if (submitted() + 2 <= room_through_) return;
    // Waiting for much room at once lets both threads work in long runs.
    const std::uint64_t target = submitted() - TaskThread::kMostTasks / 2;
    lock.unlock();
    {
      Wait wait(Wait::Kind::spinning, {}, "a full queue");
      wait_issued(target, wait);
    }
    lock.lock();
  }
}

void StreamState::hand_over(Point point) {
  // Observers do not hear of this wait, so it hides no race from them.
  if (launch_blocking) return host_wait("launch_blocking", point);
  Wait wait(Wait::Kind::spinning, {}, "a borrowed stream");
  wait_issued(point.seq, wait);
}

}  // namespace devhal::detail
