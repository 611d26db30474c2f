#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>

#include "base/ticks.h"
#include "core/command.h"
#include "devhal/device.h"
#include "devhal/settings.h"

// How the tools hear of what the runtime does. The runtime knows none of them.

namespace devhal::detail {

/// An observer's own note of all that comes before some moment, which the runtime hands back when
/// someone has waited for that moment. Null while nothing is observed.
using Moment = std::shared_ptr<const void>;

/// The name of a user's `MemPool`, which may outlive it. Null for a block that is in none.
using PoolName = std::shared_ptr<const std::string>;

enum class PoolChange : std::uint8_t {
  // No lock is held for these.
  allocated,
  freeing,    ///< Before the pool has the block back.
  freed,      ///< After that.
  slept,      ///< A live block is about to lose its memory.
  woke,       ///< It has memory again.
  resized,    ///< The pool has been emptied, or a `MemPool` has slept or woken.
  restarted,  ///< In a forked child, the pool has forgotten all its memory.
  // The pool's arenas are locked for these.
  reserved,
  released,
};

/// Events that cost the runtime something to tell, which it saves if no active observer wants them.
enum class Topic : std::uint8_t {
  times,  ///< `issuing`, `host_blocked`, and the `began` of `issued`.
  pools,  ///< `pool_changed`.
};

/// A tool. Declare one at namespace scope. Any thread may call, with no lock held unless a function
/// says otherwise.
class Observer {
 public:
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;

  // Every observer hears of these.

  /// The settings that now hold for a device, which may be about to open, or with no device for the
  /// process. The settings are locked.
  virtual void configured(std::optional<Device> /*device*/, const Settings& /*settings*/) {}
  virtual void stream_closed(Timeline& /*stream*/) noexcept {}
  // These three may add lines to the error's message.
  /// Called by the stream's issuer, before the work's point is published.
  virtual void work_failed(Timeline& /*stream*/, const char* /*name*/, Uses /*uses*/,
                           const Layouts& /*layouts*/, std::string& /*message*/) noexcept {}
  virtual void device_failed(Device /*device*/, std::string& /*message*/) noexcept {}
  virtual void out_of_memory(Device /*device*/, std::size_t /*bytes*/, std::string& /*message*/) {}

  // Only an active observer hears of the rest.

  /// A command is about to be queued. An exception refuses it.
  virtual void submitting(Timeline& /*stream*/, const char* /*name*/, Uses /*uses*/,
                          Actor /*actor*/) {}
  /// The work at `point` has been given `waits` for its bytes. The stream is locked, and so are
  /// the histories, which do not hold the work yet.
  virtual void waits_for_bytes(Point /*point*/, const Clock& /*waits*/, Uses /*uses*/,
                               const Layouts& /*layouts*/) noexcept {}
  /// The user makes a stream, which is locked, wait for a point that `moment` stands for.
  virtual void stream_waits(Timeline& /*stream*/, Point /*source*/, const Moment& /*moment*/) {}
  /// This thread has left the work at `point` to the stream's thread. The stream is locked.
  virtual void held_back(Point /*point*/) noexcept {}
  /// The stream's thread is about to give the work at `point` to the driver.
  virtual void issuing(Point /*point*/) noexcept {}
  /// The work that this thread is issuing has been given a core by the CPU driver, or gives it up.
  virtual void core_taken() noexcept {}
  virtual void core_left() noexcept {}
  /// The stream's issuer has given work to the driver. `began` is 0 if nobody was observing then.
  virtual void issued(Point /*point*/, const char* /*name*/, Ticks /*began*/) noexcept {}

  /// The end of a stream's work so far.
  virtual void mark_stream(Timeline& /*stream*/, Moment& /*moment*/) {}
  /// The end of all work on a device so far.
  virtual void mark_device(Device /*device*/, Moment& /*moment*/) {}
  /// The end of the work so far that conflicts with a use.
  virtual void mark_use(const Use& /*use*/, Moment& /*moment*/) {}
  /// This thread has waited for a moment, which is not null.
  virtual void host_waited(const Moment& /*moment*/) {}
  /// This thread has been blocked since `began`. `cause` has no timeline if it is not known.
  virtual void host_blocked(const char* /*action*/, Ticks /*began*/, Point /*cause*/) noexcept {}

  /// The two ends of a `StreamAccess`.
  virtual void access_opened(const void* /*access*/, Timeline& /*stream*/) {}
  virtual void access_closed(const void* /*access*/) noexcept {}
  /// A block is the runtime's own temporary, which one call passes between streams.
  virtual void made_temporary(const Use& /*use*/) {}
  /// These addresses may come to hold other data: no import covers them any more, or they have lost
  /// their memory. The table of imports may be locked.
  virtual void addresses_released(const Use& /*use*/) {}
  virtual void pool_changed(Device /*device*/, PoolChange /*change*/, Address /*address*/,
                            std::size_t /*bytes*/, const PoolName& /*pool*/) noexcept {}

  bool active() const { return (active_set.load(std::memory_order_relaxed) & bit_) != 0; }
  void set_active(bool active) { active ? active_set |= bit_ : active_set &= ~bit_; }

  static inline constinit std::atomic<unsigned> active_set{0};      ///< A bit for each of `all`.
  static inline constinit std::array<unsigned, 2> ignoring_sets{};  ///< The same, by topic.
  static inline constinit std::array<Observer*, 8> all{};

 protected:
  explicit Observer(std::initializer_list<Topic> ignored = {}) noexcept : bit_(1U << count_) {
    all[count_++] = this;
    for (const Topic topic : ignored) ignoring_sets[static_cast<std::size_t>(topic)] |= bit_;
  }
  ~Observer() = default;

 private:
  static inline constinit unsigned count_ = 0;

  const unsigned bit_;
};

/// This test is all that the tools cost while none is active.
inline bool observed() { return Observer::active_set.load(std::memory_order_relaxed) != 0; }
inline bool observed(Topic topic) {
  const unsigned set = Observer::active_set.load(std::memory_order_relaxed);
  return set != 0 && (set & ~Observer::ignoring_sets[static_cast<std::size_t>(topic)]) != 0;
}

/// Tells the active observers, as in `notify(&Observer::host_waited, moment)`.
template <class Event, class... Arguments>
[[gnu::always_inline]] inline void notify(Event event, Arguments&&... arguments) {
  for (unsigned set = Observer::active_set.load(std::memory_order_relaxed);
       __builtin_expect(set != 0, 0); set &= set - 1) {
    (Observer::all[std::countr_zero(set)]->*event)(arguments...);
  }
}

template <class Event, class... Arguments>
void notify_all(Event event, Arguments&&... arguments) {
  for (Observer* observer : Observer::all) {
    if (observer != nullptr) (observer->*event)(arguments...);
  }
}

/// Asks one of the `mark_` functions.
template <class Mark, class Subject>
Moment take_moment(Mark mark, Subject&& subject) {
  Moment moment;
  notify(mark, subject, moment);
  return moment;
}

}  // namespace devhal::detail
