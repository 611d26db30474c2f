#pragma once

#include <utility>

#include "pool/presence.h"
#include "stream/capture.h"
#include "stream/stream_state.h"

// The path of every piece of work, as templates so that each payload is built in place.

namespace devhal::detail {

template <class Payload>
[[gnu::always_inline]] inline Point StreamState::submit(Command<Payload>&& command) {
  // The compiler keeps what it knows of these across calls, and leaves out the paths not taken.
  const Uses uses = command.uses;
  const Dispatch dispatch = command.dispatch;
  require_host_thread(command.name);
  device().require_healthy();
  if (any_capture() && try_capture(*this, command)) [[unlikely]]
    return latest(*this);
  if (!uses.empty() && observed()) [[unlikely]] {
    // Observers must not hear of work that is to be refused.
    if (command.actor != Actor::runtime) require_memory(command.name, uses);
    notify(&Observer::submitting, *this, command.name, uses, command.actor);
  }
  const Unlocked unlocked(!synchronous());
  const Point point = enqueue(command, uses, dispatch);
  constexpr bool kOnQueue = Payload::kKind == WorkKind::op || Payload::kKind == WorkKind::copy ||
                            Payload::kKind == WorkKind::graph;
  if constexpr (kOnQueue || Payload::kKind == WorkKind::host_call) {
    if ((kOnQueue && hands_over_.load(std::memory_order_relaxed)) ||
        launch_blocking.load(std::memory_order_relaxed)) [[unlikely]]
      hand_over(point);
  }
  return point;
}

template <class Payload>
[[gnu::always_inline]] inline Point StreamState::enqueue(Command<Payload>& command, Uses uses,
                                                         Dispatch dispatch) {
  const std::unique_lock lock = lock_with_room();
  const std::size_t bytes = TaskThread::bytes_for<Payload>(uses);
  Clock waits;
  bool direct = false;
  bool has_prelude = false;
  Point point{this, 0};
  if (uses.empty()) {
    direct = schedule(waits, dispatch, bytes, has_prelude);
    point.seq = submitted_.load(std::memory_order_relaxed);
  } else {
    if (dispatch == Dispatch::stream_thread) thread_.prefetch(bytes);
    const HistoryLock histories(uses);
    if (histories.may_lack_memory() && command.actor != Actor::runtime) [[unlikely]]
      require_memory_while_locked(command.name, uses);
    histories.collect(this, waits);
    // Bytes from another stream begin a new step, so the last one gets a marker of its own.
    has_prelude = !synchronous() && histories.changes_hands(this);
    direct = schedule(waits, dispatch, bytes, has_prelude);
    point.seq = submitted_.load(std::memory_order_relaxed);
    if (!waits.empty() && observed()) [[unlikely]]
      notify(&Observer::waits_for_bytes, point, waits, uses, layouts_in(command.payload));
    histories.record(point);
  }
  if (!direct) {
    if (has_prelude) thread_.add_waits(waits, WaitFor::bytes);
    thread_.add(command.name, uses, std::move(command.payload));
    notify(&Observer::held_back, point);
    thread_.announce(point.seq);
    return point;
  }
  if (has_prelude) issuer_.issue_waits(waits, WaitFor::bytes, point.seq - 1);
  try {
    issuer_.issue(command.name, uses, point.seq, command.payload);
  } catch (...) {
    issuer_.throw_error(command.name, uses, point.seq, layouts_in(command.payload));
  }
  publish(point.seq);
  return point;
}

inline std::unique_lock<SpinLock> StreamState::lock_with_room() {
  std::unique_lock lock(lock_);
  if (submitted_.load(std::memory_order_relaxed) + 2 > room_through_) [[unlikely]] {
    wait_for_room(lock);
  }
  return lock;
}

[[gnu::always_inline]] inline bool StreamState::schedule(Clock& waits, Dispatch dispatch,
                                                         std::size_t bytes, bool& has_prelude) {
  const std::uint64_t last = submitted_.load(std::memory_order_relaxed);
  bool direct = dispatch == Dispatch::direct_if_idle && issued() == last;
  if (!waits.empty()) {
    waits.erase_if([this](Point wait) { return clock_.covers(wait) || remember_if_settled(wait); });
    for (const Point& wait : waits) direct = direct && issuer_.can_issue_now(wait, WaitFor::bytes);
  }
  if (!direct) thread_.reserve(waits.size(), bytes);
  if (!waits.empty()) {
    remember(waits);
    has_prelude = true;
  }
  submitted_.store(last + (has_prelude ? 2 : 1), std::memory_order_release);
  return direct;
}

inline void StreamState::remember(std::span<const Point> waits) {
  // Looking at other streams' progress costs cache misses, so a short clock is left alone.
  if (clock_.size() > 4) clock_.erase_if([](Point known) { return known.settled(); });
  for (const Point& wait : waits) clock_.advance(wait);
}

inline bool StreamState::remember_if_settled(Point point) {
  const Point reached{point.timeline, point.timeline->completed()};
  if (reached.seq < point.seq || point.timeline->carries_failure()) return false;
  remember({&reached, 1});
  return true;
}

}  // namespace devhal::detail
