#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <string>

#include "core/driver.h"
#include "core/layouts.h"
#include "core/point.h"
#include "core/use.h"
#include "stream/markers.h"
#include "stream/task_ring.h"
#include "stream/wait.h"
#include "tools/races/checker.h"

namespace devhal::detail {

class DeviceState;

/// Whether work may be given to the driver by the thread that submits it.
enum class Dispatch : std::uint8_t {
  direct_if_idle,  ///< If nothing is held back and it need not wait on the host.
  stream_thread,
};

/// A stream: a bounded queue and a lazily started thread, in front of a driver's queue.
///
/// Work is *submitted* by the user, *issued* to the driver, and then *complete*. A synchronous
/// driver completes work by issuing it. With an asynchronous one, the thread holds work back only
/// behind a host function or a wait that the driver cannot make.
///
/// Like any timeline it is never destroyed. Its device opens it again for a later stream.
class StreamState final : public Timeline {
 public:
  /// What the race checker and a trace keep for the stream.
  struct Watch {
    std::atomic<races::Lane*> lane{nullptr};
    std::atomic<std::uint64_t> trace{0};      ///< The last one that was told of it.
    std::atomic<std::uint64_t> first_seq{0};  ///< Earlier points are earlier streams'.
    // The issuer's: the name that a launched function gave itself.
    std::uint64_t named_seq = 0;
    std::string work_name;
  };

  explicit StreamState(DeviceState& device);

  /// Begins a new stream. `label` names it in messages.
  void open(std::unique_ptr<Queue> queue, std::string label, bool borrowed);
  /// Ends it without waiting. Once drained, it goes back to its device.
  void close() noexcept;

  DeviceState& device() const { return device_; }
  Queue& queue() const { return *queue_; }
  bool synchronous() const { return synchronous_; }
  bool borrowed() const { return borrowed_.load(std::memory_order_relaxed); }
  /// Whether someone else queues work on the native stream, right after our calls return.
  bool hands_over() const { return hands_over_.load(std::memory_order_relaxed); }
  std::string label() const;
  Watch& watch() { return watch_; }
  std::uint64_t issued() const { return issued_.load(std::memory_order_acquire); }

  // Submitting, in submit.h and stream_state.cpp.

  /// Queues `body(stream, seq)`, after the conflicting uses of other streams. An error from a
  /// direct call is thrown here; any other is kept for a wait, and poisons what it should write.
  template <class Body>
  Point submit(const char* op, Uses uses, Dispatch dispatch, Body&& body);
  /// The user's own wait: makes later work run after `point`, which `mark` stands for.
  void submit_wait(Point point, const races::Mark& mark);
  /// A point after all work so far, including any that users queued on the native handle.
  Point frontier() noexcept {
    return exposed_.load(std::memory_order_relaxed) ? point_for_native_work() : latest(*this);
  }
  /// The same, except on a borrowed stream, where it leaves out the owner's work.
  Point own_frontier() noexcept { return borrowed() ? latest(*this) : frontier(); }
  /// Like `frontier`, for the end of some memory's use by native work. Unless the stream is known
  /// to be `alive`, the driver is not called, and the point may need a drain.
  Point frontier_for_release(bool alive) noexcept {
    return borrowed() ? borrowed_frontier(alive) : frontier();
  }
  /// The user has named the stream, so it exists: a marker can take the place of any drain.
  void mark_deferred() {
    if (markers_.deferred(submitted())) frontier();
  }
  /// Users may now queue work that we do not see.
  void expose() { exposed_.store(!synchronous_, std::memory_order_relaxed); }
  /// For a stream of our own that the user has wrapped with `from_native`.
  void start_handing_over() {
    expose();
    hands_over_ = true;
  }
  /// Skips the work submitted so far that has not started.
  void drop_unstarted() { drop_through_.store(submitted(), std::memory_order_relaxed); }

  // For bodies.

  /// Gives the point a marker, on an asynchronous queue. A fault before it poisons `host_writes`.
  void mark(std::uint64_t seq, Uses host_writes = {}) {
    if (synchronous_) return;
    markers_.mark(seq, false, host_writes);
    unmarked_ = 0;
  }
  /// Notes a kernel that has no marker after it. One that is recorded late makes its waiters wait
  /// for later work too, so a kernel gets its own if it is `long_running`, or if it is the first to
  /// use bytes from another stream, which will probably want them back.
  void note_kernel(std::uint64_t seq, bool long_running) {
    unmarked_ = seq;
    if (long_running || seq == prelude_ + 1) mark_last_kernel();
  }
  MarkerLog& markers() { return markers_; }
  /// Blocks until all that the queue has been given is complete.
  void drain_queue(std::uint64_t seq);

  // Waiting, in stream_waits.cpp. None of these reports failures.

  bool poll(std::uint64_t seq) noexcept override { return ask_driver(seq, true); }
  bool peek(std::uint64_t seq) noexcept override { return ask_driver(seq, false); }
  void await(std::uint64_t seq) override;
  /// Whether all work is complete, native work included.
  bool idle();
  /// Each returns false if the wait's time runs out.
  bool wait_issued(std::uint64_t seq, Wait& wait);
  bool wait_complete(std::uint64_t seq, Wait& wait);
  /// The latest ops that are not known to be complete, for the report of a fault.
  std::string ops_in_flight() const;

 private:
  friend class Fork;

  template <class Body>
  struct WorkTask;
  struct WaitTask;

  /// A driver's wait ends even if another device faults, and then nothing can stop the work behind
  /// it. So a wait for bytes from another device is made on the host, where poison is seen.
  enum class WaitFor : std::uint8_t { order, bytes };

  /// Locks the stream, with room for two tasks. An asynchronous stream's driver is called under
  /// that lock, so whoever takes it releases the front end's first.
  std::unique_lock<SpinLock> lock_for_submit(const char* op);
  void wait_for_room(std::unique_lock<SpinLock>& lock);
  /// Trims `waits` and numbers the work. Returns whether the caller is to issue it. `has_prelude`,
  /// which any wait sets, says that the number before the work's is for `issue_waits`.
  bool schedule(Clock& waits, Dispatch dispatch, bool& has_prelude);
  void remember(const Clock& waits);
  void order_after(Point point);
  bool can_issue_now(Point wait, WaitFor purpose) const;
  void issue_waits(const Clock& waits, WaitFor purpose, std::uint64_t seq) noexcept;
  void mark_last_kernel() noexcept;
  bool ask_driver(std::uint64_t seq, bool may_drain) noexcept;
  void enqueue_waits(Clock&& waits, WaitFor purpose, std::uint64_t seq);
  void announce(std::uint64_t seq);

  /// Runs a body unless it is to be skipped.
  template <class Body>
  void execute(const char* op, Uses uses, std::uint64_t seq, Body& body);
  /// Returns true, and poisons the outputs, if the work must not run.
  bool skip(const char* op, Uses uses, std::uint64_t seq);
  /// Each handles the exception in flight.
  void keep_error(const char* op, Uses uses, std::uint64_t seq, const Layouts& layouts) noexcept;
  [[noreturn]] void throw_error(const char* op, Uses uses, std::uint64_t seq,
                                const Layouts& layouts);
  void publish(std::uint64_t seq) noexcept { signal_.publish(issued_, seq); }

  Point borrowed_frontier(bool alive) noexcept;
  /// If `deferred`, the queue is not called; see `MarkerLog::defer`.
  Point point_for_native_work(bool deferred = false) noexcept;
  void start_thread();
  void wake_thread();
  void work();
  /// Returns false when the stream is closed and empty.
  bool wait_for_work();
  void retire() noexcept;

  // Written by whoever issues.
  Signal signal_;
  std::atomic<std::uint64_t> issued_if_asynchronous_{0};
  std::uint64_t prelude_ =
      UINT64_MAX;               ///< The last number at which bytes came from another stream.
  std::uint64_t unmarked_ = 0;  ///< The last kernel, if no marker is known to follow it.

  // Constant while the stream is open.
  alignas(kCacheLine) DeviceState& device_;
  const bool synchronous_;
  std::atomic<std::uint64_t>& issued_;
  std::unique_ptr<Queue> queue_;
  std::unique_ptr<TaskRing> ring_;  ///< Not null while there is a thread.
  std::atomic<bool> borrowed_{false};
  std::atomic<bool> hands_over_{false};
  std::atomic<bool> exposed_{false};
  std::atomic<std::uint64_t> drop_through_{0};

  // The submitters', under `lock_`.
  alignas(kCacheLine) SpinLock lock_;
  bool closed_ = true;
  std::uint64_t room_through_ = 0;  ///< Tasks up to this number are known to have a slot.
  Clock clock_;                     ///< The unsettled points that this stream has waited for.
  std::atomic<std::uint32_t> asleep_{0};

  alignas(kCacheLine) std::atomic<std::uint64_t> queued_{0};  ///< The last task in the ring.

  alignas(kCacheLine) MarkerLog markers_;
  struct RecentOp {
    std::atomic<std::uint64_t> seq{0};
    std::atomic<const char*> op{nullptr};
  };
  std::array<RecentOp, 16> recent_;
  mutable SpinLock label_lock_;
  std::string label_;
  Watch watch_;
};

/// On a stream's thread, that stream.
inline constinit thread_local StreamState* own_stream = nullptr;

inline StreamState& stream_of(Point point) { return static_cast<StreamState&>(*point.timeline); }

/// Waits for a point on behalf of the user's `action`, and reports the failures that it covers.
/// The race checker learns of the wait if it is given the point's `mark`.
void host_wait(const char* action, Point point, const races::Mark& mark = {}, Timeout timeout = {},
               Wait::Kind kind = Wait::Kind::spinning);
/// The same without the report. Throws TimeoutError.
void wait_or_time_out(const char* action, Point point, Wait& wait);

}  // namespace devhal::detail
