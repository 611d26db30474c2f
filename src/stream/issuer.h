#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/command.h"
#include "core/driver.h"
#include "core/observer.h"
#include "stream/poison.h"
#include "stream/progress.h"

namespace devhal::detail {

/// A driver's wait ends even if another device faults, and then nothing can stop the work behind
/// it. So a wait for bytes from another device is made on the host, where poison is seen.
enum class WaitFor : std::uint8_t { order, bytes };

/// Gives one stream's work to its driver's queue. One thread at a time issues: the stream's own,
/// or a submitter that holds the stream's lock while nothing is held back.
class Issuer {
 public:
  explicit Issuer(Progress& progress)
      : progress_(progress), device_(progress.device()), synchronous_(progress.synchronous()) {}

  void attach(std::unique_ptr<Queue> queue, bool borrowed);
  std::unique_ptr<Queue> detach();

  // Any thread may call these.
  Progress& progress() const { return progress_; }
  DeviceState& device() const { return device_; }
  Queue& queue() const { return *queue_; }
  bool synchronous() const { return synchronous_; }
  /// Whether the queue is over someone else's native stream.
  bool borrowed() const { return borrowed_.load(std::memory_order_relaxed); }
  /// Whether `issue_waits` can make this wait without blocking.
  bool can_issue_now(Point wait, WaitFor purpose) const;
  /// Skips the work submitted so far that has not started.
  void drop_unstarted() { drop_through_.store(progress_.submitted(), std::memory_order_relaxed); }

  /// Runs a payload, unless it reads poison or is otherwise to be skipped.
  template <class Payload>
  void issue(const char* name, Uses uses, std::uint64_t seq, const Payload& payload);
  void issue_waits(std::span<const Point> waits, WaitFor purpose, std::uint64_t seq) noexcept;

  // The parts of `issue` that a graph repeats for each of its steps.
  bool stopped(std::uint64_t seq) const {
    return device_.failed() || seq <= drop_through_.load(std::memory_order_relaxed);
  }
  /// False if no work needs to ask `skip`, or to clear poison.
  bool troubled(std::uint64_t seq) const { return any_poison() || stopped(seq); }
  /// Returns true, and poisons the outputs, if the work must not run.
  bool skip(const char* name, WorkKind kind, Uses uses, std::uint64_t seq);

  // Each handles the exception that `issue` has thrown.
  /// Keeps it for a wait, and poisons what the work should have written.
  void keep_error(const char* name, Uses uses, std::uint64_t seq, const Layouts& layouts) noexcept;
  /// Publishes the point, and throws to the submitter.
  [[noreturn]] void throw_error(const char* name, Uses uses, std::uint64_t seq,
                                const Layouts& layouts);

  // For payloads.

  /// Gives the point a marker, on an asynchronous queue. A fault before it poisons `host_writes`.
  void mark(std::uint64_t seq, Uses host_writes = {}) {
    if (synchronous_) return;
    progress_.markers().mark(seq, false, host_writes);
    unmarked_ = 0;
  }
  /// Notes an op that has no marker after it. One that is recorded late makes its waiters wait for
  /// later work too, so an op gets its own if it is `long_running`, or if it is the first to use
  /// bytes from another stream, which will probably want them back.
  void note_op(std::uint64_t seq, bool long_running) {
    unmarked_ = seq;
    if (long_running || seq == prelude_ + 1) mark_last_op();
  }
  /// Blocks until all that the queue has been given is complete.
  void drain_queue(std::uint64_t seq);
  /// See `WithGaps`.
  std::span<const ByteRange> gaps;

 private:
  void mark_last_op() noexcept;
  /// Returns the time at which the work begins.
  Ticks begin_observed(std::uint64_t seq) {
    if (on_stream_thread()) notify(&Observer::issuing, Point{&progress_, seq});
    return ticks_now();
  }

  Progress& progress_;
  DeviceState& device_;
  const bool synchronous_;
  std::unique_ptr<Queue> queue_;
  std::atomic<bool> borrowed_{false};
  std::atomic<std::uint64_t> drop_through_{0};

  /// The last number at which bytes came from another stream.
  alignas(kCacheLine) std::uint64_t prelude_ = UINT64_MAX;
  std::uint64_t unmarked_ = 0;  ///< The last op, if no marker is known to follow it.
};

template <class Payload>
[[gnu::always_inline]] inline void Issuer::issue(const char* name, Uses uses, std::uint64_t seq,
                                                 const Payload& payload) {
  if constexpr (Payload::kKind == WorkKind::order) return payload.run(*this, seq);
  const bool troubled = Payload::kKind != WorkKind::graph && this->troubled(seq);
  if (troubled && skip(name, Payload::kKind, uses, seq)) [[unlikely]]
    return;
  if (!synchronous_) progress_.note_in_flight(name, seq);
  {
    struct Timed {
      ~Timed() { notify(&Observer::issued, point, name, began); }
      Point point;
      const char* name;
      Ticks began;
    } timed{{&progress_, seq}, name, observed(Topic::times) ? begin_observed(seq) : 0};
    if constexpr (Payload::kKind == WorkKind::native_call) {
      if (payload.began != 0) timed.began = payload.began;
    }
    payload.run(*this, seq);
  }
  if (borrowed()) [[unlikely]]
    mark(seq);  // Its owner may destroy it before we could ask.
  if (troubled) [[unlikely]]
    set_poison(uses, nullptr);
}

}  // namespace devhal::detail
