#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/spin.h"
#include "core/observer.h"
#include "devhal/detail/interpreter.h"

namespace devhal::detail {

inline constinit std::atomic<const Frontend*> installed_frontend{nullptr};

/// The installed front end, or null.
inline const Frontend* frontend() { return installed_frontend.load(std::memory_order_acquire); }

/// On a stream's thread, that stream.
inline constinit thread_local Timeline* own_stream = nullptr;
inline bool on_stream_thread() { return own_stream != nullptr; }

/// What the front end says of the running task.
struct Caller {
  CallStack stack;
  std::uint64_t trace_range;
};
/// While this thread has released the front end's lock, and anything is observed: the caller from
/// before that. Otherwise zeros.
inline constinit thread_local Caller caller_while_unlocked{};
/// How many lines of that stack the observers need.
inline constinit std::atomic<std::size_t> observed_depth{1};

[[noreturn]] void refuse_on_stream_thread(const char* action);
/// Throws DeviceError on a stream's thread, where submitting or waiting could deadlock.
inline void require_host_thread(const char* action) {
  if (on_stream_thread()) [[unlikely]]
    refuse_on_stream_thread(action);
}

/// Releases the front end's lock, if this thread holds it, until the end of the scope. Declare it
/// before any other lock's guard: taking the front end's lock back under another could deadlock.
class Unlocked {
 public:
  explicit Unlocked(bool wanted = true) {
    if (wanted) unlock();
  }
  ~Unlocked() {
    if (token_ != nullptr) relock();
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

  bool released() const { return token_ != nullptr; }

 private:
  void unlock() noexcept;
  void relock() noexcept;

  void* token_ = nullptr;
};

/// Spans a call to a pool from another library. Its thread may hold a lock that the front end's
/// other threads wait for, with the front end's lock held. So within the call that lock is not
/// taken, and is released only for an accelerator's driver or a wait for queued work. The observers
/// of pools still learn the user's line. Declare it with no lock held.
class ForeignCall {
 public:
  ForeignCall() : nested_(std::exchange(active_, true)) {
    if (observed(Topic::pools)) [[unlikely]]
      note_caller();
  }
  ~ForeignCall() {
    active_ = nested_;
    if (noted_) caller_while_unlocked = {};
  }
  ForeignCall(const ForeignCall&) = delete;
  ForeignCall& operator=(const ForeignCall&) = delete;

  static bool active() { return active_; }

 private:
  void note_caller() noexcept;

  static inline constinit thread_local bool active_ = false;
  bool nested_;
  bool noted_ = false;
};

/// Tells observers that this thread was blocked, from `begin` to the end of the scope.
class Blocked {
 public:
  explicit Blocked(const char* action) : action_(action) {}
  ~Blocked() {
    if (began_ != 0) [[unlikely]]
      notify(&Observer::host_blocked, action_, began_, cause_);
  }
  Blocked(const Blocked&) = delete;
  Blocked& operator=(const Blocked&) = delete;

  void begin() {
    if (observed(Topic::times)) began_ = ticks_now();
  }
  void set_cause(Point awaited) { cause_ = awaited; }

 private:
  const char* action_;
  Ticks began_ = 0;
  Point cause_{nullptr, 0};
};

/// Lets threads sleep until a counter reaches a number, at the cost of one load to its writer.
class Signal {
 public:
  void publish(std::atomic<std::uint64_t>& counter, std::uint64_t value) {
    counter.store(value);
    if (value >= wanted_.load()) [[unlikely]]
      wake();
  }
  /// May return early.
  void sleep(const std::atomic<std::uint64_t>& counter, std::uint64_t target,
             std::chrono::nanoseconds limit);
  /// Returns whether the counter has reached the target. If not, `bell` changes by the time it has.
  bool ring_at(const std::atomic<std::uint64_t>& counter, std::uint64_t target);

  /// A futex for one thread that waits for any of several signals.
  static inline constinit std::atomic<std::uint32_t> bell{0};
  static void ring_bell();

 private:
  void want(std::uint64_t target);
  void wake();

  std::atomic<std::uint64_t> wanted_{UINT64_MAX};  ///< The least target of any sleeper.
  std::atomic<std::uint32_t> wakeups_{0};
  std::atomic<bool> rings_{false};
};

/// Paces a loop that expects something soon: pauses at first, then yields the core.
class Spinner {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// Passes a moment. False once `budget` has gone by since the first call.
  bool spin(std::chrono::nanoseconds budget);

 private:
  unsigned rounds_ = 0;
  Time start_;
};

/// One wait, perhaps for several things in turn: its time limit, and how it passes the time.
class Wait {
 public:
  enum class Kind : std::uint8_t {
    spinning,  ///< A user's: spins briefly, then sleeps. Answers interrupts.
    sleeping,  ///< A user's that sleeps at once.
    internal,  ///< The runtime's own: never throws, and leaves the front end's lock alone.
  };

  /// Observers see a user's wait as `action`. Throws ValueError for a negative or NaN timeout.
  Wait(Kind kind, Timeout timeout, const char* action = "a wait");
  explicit Wait(Kind kind) noexcept : kind_(kind), blocked_("a wait") {}

  /// Tells observers what the wait is for.
  void set_cause(Point point) { blocked_.set_cause(point); }

  /// Returns false if time runs out first.
  bool until_reached(const std::atomic<std::uint64_t>& counter, std::uint64_t target,
                     Signal& signal);

  /// Whether the work that is waited for needs the waiting thread's core.
  enum class Core : std::uint8_t { shared, spare };

  /// The same for something that can only be polled.
  template <class Ready>
  bool until(Ready ready, Core core = Core::shared) {
    while (!ready()) {
      if (!nap(core)) return false;
    }
    return true;
  }

  bool is_internal() const { return kind_ == Kind::internal; }
  double timeout() const { return timeout_.value_or(0); }

 private:
  bool spin(std::chrono::nanoseconds budget);
  /// Answers interrupts. Returns how long the next sleep may be: 0 or less if time is up.
  std::chrono::nanoseconds allowance();
  bool nap(Core core);
  void begin();

  Kind kind_;
  Timeout timeout_;
  bool begun_ = false;
  Spinner spinner_;
  Spinner::Time start_;
  Spinner::Time last_check_;
  Blocked blocked_;  ///< Before `unlocked_`, so that it ends with the lock held again.
  std::optional<Unlocked> unlocked_;
};

}  // namespace devhal::detail
