#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "core/command.h"
#include "core/observer.h"
#include "stream/issuer.h"
#include "stream/progress.h"
#include "stream/task_thread.h"

namespace devhal::detail {

/// A stream as its submitters see it: a lock under which work is numbered and ordered, in front of
/// an `Issuer` and a `TaskThread`. Any thread may call.
///
/// Like any timeline it is never destroyed. Its device opens it again for a later stream.
class StreamState final : public Progress {
 public:
  /// `retired` is called each time that a stream has been closed and has drained.
  StreamState(DeviceState& device, std::function<void(StreamState&)> retired);

  /// Begins a new stream. `label` names it in messages, and the user's `name` its thread.
  void open(std::unique_ptr<Queue> queue, std::string label, std::string name, bool borrowed);
  /// Ends it without waiting.
  void close() noexcept;

  Queue& queue() const { return issuer_.queue(); }
  bool borrowed() const { return issuer_.borrowed(); }

  // The door for work, in submit.h.

  /// Queues a command, after other streams' conflicting uses of its bytes. If this thread issues
  /// it, an error is thrown here. Any other is kept for a wait, and poisons what it should write.
  template <class Payload>
  Point submit(Command<Payload>&& command);
  /// While it is set, `submit` waits for each op, copy and function, and reports its failure.
  static inline constinit std::atomic<bool> launch_blocking{false};
  /// Makes later work run after `point`, which `moment` stands for.
  void submit_wait(Point point, const Moment& moment);

  // Work that users queue on the native stream themselves.

  /// A point after all work so far, including any that users queued on the native handle.
  Point frontier() noexcept {
    return blockers().exposed.load(std::memory_order_relaxed) ? point_for_native_work()
                                                              : latest(*this);
  }
  /// The same, except on a borrowed stream, where it leaves out the owner's work.
  Point own_frontier() noexcept { return borrowed() ? latest(*this) : frontier(); }
  /// Like `frontier`, for the end of some memory's use by native work. Unless the stream is known
  /// to be `alive`, the driver is not called, and the point may need a drain.
  Point frontier_for_release(bool alive) noexcept {
    return borrowed() ? borrowed_frontier(alive) : frontier();
  }
  /// The same for a free of raw memory, where the stream may be gone. A marker costs more than the
  /// free, so on a borrowed stream the point is deferred until `kBytesForMarker` wait for one.
  Point frontier_for_free(std::size_t bytes) noexcept;
  /// The user has named the stream: records that marker, if it is due.
  void mark_frees() {
    if (unmarked_bytes_.load(std::memory_order_relaxed) < kBytesForMarker) return;
    unmarked_bytes_.store(0, std::memory_order_relaxed);
    mark_deferred();
  }
  /// The user has named the stream, so it exists: a marker can take the place of any drain.
  void mark_deferred() {
    if (markers().deferred(submitted())) frontier();
  }
  /// Users may now queue work that we do not see.
  void expose() { blockers().exposed.store(!synchronous(), std::memory_order_relaxed); }
  /// For a stream of our own that the user has wrapped with `from_native`.
  void start_handing_over() {
    expose();
    hands_over_ = true;
  }
  /// Whether all work is complete, native work included.
  bool idle();
  /// Whether that is so, and can be told without the driver.
  bool known_idle() const {
    return !blockers().exposed.load(std::memory_order_relaxed) && submitted() <= completed();
  }

  /// At exit: skips the work submitted so far that has not started.
  void drop_unstarted() { issuer_.drop_unstarted(); }
  /// A fork holds this.
  SpinLock& submit_lock() { return lock_; }
  void restart_in_child();

 private:
  static constexpr std::size_t kBytesForMarker = std::size_t{1} << 20;

  template <class Payload>
  Point enqueue(Command<Payload>& command, Uses uses, Dispatch dispatch);
  /// Locks the stream, with room for two tasks. An asynchronous stream's driver is called under
  /// that lock, so whoever takes it releases the front end's first.
  std::unique_lock<SpinLock> lock_with_room();
  void wait_for_room(std::unique_lock<SpinLock>& lock);
  /// Trims `waits` and numbers the work. Returns whether the caller is to issue it; if not, its
  /// task of `bytes` has been reserved. `has_prelude`, which any wait sets, says that the number
  /// before the work's is for `issue_waits`.
  bool schedule(Clock& waits, Dispatch dispatch, std::size_t bytes, bool& has_prelude);
  void remember(std::span<const Point> waits);
  /// Remembers all that the other stream has completed, which saves further looks at it.
  bool remember_if_settled(Point point);
  /// The owner of a native stream may queue work on it, wait for it or destroy it as soon as an op
  /// or a copy has been submitted. So this waits until nothing is held back; with
  /// `launch_blocking`, until the work is complete.
  void hand_over(Point point);

  Point borrowed_frontier(bool alive) noexcept;
  /// If `deferred`, the queue is not called; see `MarkerLog::defer`.
  Point point_for_native_work(bool deferred = false) noexcept;
  void retire() noexcept;

  // The submitters', under `lock_`.
  alignas(kCacheLine) SpinLock lock_;
  bool closed_ = true;
  std::atomic<bool> hands_over_{false};
  std::uint64_t room_through_ = 0;  ///< Tasks up to this number are known to have room.
  Clock clock_;                     ///< Points that this stream need not wait for again.
  const std::function<void(StreamState&)> retired_;
  std::atomic<std::size_t> unmarked_bytes_{0};

  Issuer issuer_{*this};
  TaskThread thread_{issuer_, lock_, [this] { retire(); }};
};

inline StreamState& stream_of(Timeline& timeline) { return static_cast<StreamState&>(timeline); }
inline StreamState& stream_of(Point point) { return stream_of(*point.timeline); }

}  // namespace devhal::detail
