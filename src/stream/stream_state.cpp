#include "stream/stream_state.h"

namespace devhal::detail {

StreamState::StreamState(DeviceState& device, std::function<void(StreamState&)> retired)
    : Progress(device), retired_(std::move(retired)) {}

void StreamState::open(std::unique_ptr<Queue> queue, std::string label, std::string name,
                       bool borrowed) {
  begin_stream(std::move(label));
  const std::lock_guard lock(lock_);
  issuer_.attach(std::move(queue), borrowed);
  thread_.set_name(std::move(name));
  hands_over_ = borrowed;
  blockers().exposed = borrowed;
  closed_ = false;
  clock_.clear();
}

void StreamState::close() noexcept {
  notify_all(&Observer::stream_closed, *this);
  if (device().inherited()) return;
  const Unlocked unlocked(!synchronous());
  own_frontier();  // A buffer that was made here may be freed while native work still uses it.
  std::unique_lock lock(lock_);
  closed_ = true;
  room_through_ = 0;
  if (!thread_.running() && poll(submitted())) {
    lock.unlock();
    return retire();
  }
  try {
    if (!thread_.running()) thread_.start();
    thread_.finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it stays open, and harmless.
  }
}

void StreamState::retire() noexcept {
  std::unique_ptr<Queue> queue;
  {
    const std::lock_guard lock(lock_);
    blockers().exposed = false;
    queue = issuer_.detach();
  }
  queue.reset();
  retired_(*this);
}

void StreamState::restart_in_child() {
  thread_.restart_in_child();
  write_off();
  blockers().end_wait();
  blockers().exposed = false;
}

Point StreamState::borrowed_frontier(bool alive) noexcept {
  if (!blockers().exposed.load(std::memory_order_relaxed)) return latest(*this);  // After a fork.
  const Unlocked unlocked;
  bool usable = false;
  if (alive || !queue().may_vanish()) device().guard([&] { usable = !queue().captured(); });
  return point_for_native_work(!usable);
}

Point StreamState::frontier_for_free(std::size_t bytes) noexcept {
  if (!borrowed() || !blockers().exposed.load(std::memory_order_relaxed)) return frontier();
  const Point point = point_for_native_work(true);
  unmarked_bytes_.fetch_add(bytes, std::memory_order_relaxed);
  if (!queue().may_vanish()) mark_frees();
  return point;
}

Point StreamState::point_for_native_work(bool deferred) noexcept {
  const Unlocked unlocked;
  const std::lock_guard lock(lock_);
  const std::uint64_t last = submitted();
  // Work that is held back will be issued after the native work, and so stands for it.
  if (closed_ || issued() != last) return {this, last};
  submitted_.store(last + 1, std::memory_order_release);
  if (deferred) {
    device().guard([&] { markers().defer(last + 1); });
  } else if (borrowed() || !queue().sees_native_work()) {
    device().guard([&] { issuer_.mark(last + 1); });
  }
  publish(last + 1);
  return {this, last + 1};
}

bool StreamState::idle() {
  const Unlocked unlocked(!synchronous());
  mark_deferred();
  bool done = poll(submitted());
  if (done && blockers().exposed.load(std::memory_order_relaxed)) {
    device().guard([&] { done = queue().probe(); });
  }
  device().require_healthy();
  return done;
}

}  // namespace devhal::detail
