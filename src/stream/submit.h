#pragma once

#include <utility>

#include "stream/stream_state.h"

// The path of every piece of work, as templates so that each payload is built in place.

namespace devhal::detail {

template <class Payload>
Point StreamState::submit(Command<Payload>&& command) {
  require_host_thread(command.name);
  device().require_healthy();
  if (!command.uses.empty()) {
    notify(&Observer::submitting, *this, command.name, command.uses, command.actor);
  }
  const Unlocked unlocked(!synchronous());
  const Point point = enqueue(std::move(command));
  if constexpr (Payload::kKind == WorkKind::op || Payload::kKind == WorkKind::copy) {
    if (hands_over_.load(std::memory_order_relaxed)) [[unlikely]]
      hand_over(point);
  }
  return point;
}

template <class Payload>
[[gnu::always_inline]] inline Point StreamState::enqueue(Command<Payload>&& command) {
  const std::unique_lock lock = lock_with_room();
  Clock waits;
  bool direct = false;
  bool has_prelude = false;
  Point point{this, 0};
  if (command.uses.empty()) {
    direct = schedule(command, waits, has_prelude);
    point.seq = submitted_.load(std::memory_order_relaxed);
  } else {
    if (command.dispatch == Dispatch::stream_thread)
      thread_.prefetch(TaskThread::bytes_for(command));
    const HistoryLock histories(command.uses);
    histories.collect(this, waits);
    // Bytes from another stream begin a new step, so the last one gets a marker of its own.
    has_prelude = !synchronous() && histories.changes_hands(this);
    direct = schedule(command, waits, has_prelude);
    point.seq = submitted_.load(std::memory_order_relaxed);
    if (!waits.empty() && observed()) [[unlikely]]
      notify(&Observer::waits_for_bytes, point, waits, command.uses, layouts_in(command.payload));
    histories.record(point);
  }
  if (!direct) {
    if (has_prelude) thread_.add_waits(waits, WaitFor::bytes);
    thread_.add(std::move(command));
    notify(&Observer::held_back, point);
    thread_.announce(point.seq);
    return point;
  }
  if (has_prelude) issuer_.issue_waits(waits, WaitFor::bytes, point.seq - 1);
  try {
    issuer_.issue(command.name, command.uses, point.seq, command.payload);
  } catch (...) {
    issuer_.throw_error(command.name, command.uses, point.seq, layouts_in(command.payload));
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

template <class Payload>
[[gnu::always_inline]] inline bool StreamState::schedule(const Command<Payload>& command,
                                                         Clock& waits, bool& has_prelude) {
  const std::uint64_t last = submitted_.load(std::memory_order_relaxed);
  bool direct = command.dispatch == Dispatch::direct_if_idle && issued() == last;
  if (!waits.empty()) {
    waits.erase_if([this](Point wait) { return clock_.covers(wait) || remember_if_settled(wait); });
    for (const Point& wait : waits) direct = direct && issuer_.can_issue_now(wait, WaitFor::bytes);
  }
  if (!direct) thread_.reserve(waits.size(), TaskThread::bytes_for(command));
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
