#pragma once

#include <type_traits>
#include <utility>

#include "stream/device_state.h"
#include "stream/poison.h"
#include "stream/stream_state.h"
#include "tools/timeline/hooks.h"

// The path of every piece of work, as templates so that each kind is built in its slot.

namespace devhal::detail {

/// A base for bodies that take a place in the order but touch no bytes, so that poison neither
/// skips them nor is cleared by them.
struct OrderOnly {
  void operator()(StreamState& /*stream*/, std::uint64_t /*seq*/) const {}
};

template <class Body>
struct StreamState::WorkTask {
  template <class Source>
  WorkTask(const char* name, Uses used, Source&& source)
      : op(name), body(std::forward<Source>(source)), uses(used.begin(), used.end()) {}

  void run(StreamState& stream, std::uint64_t seq) noexcept {
    try {
      stream.execute(op, uses, seq, body);
    } catch (...) {
      stream.keep_error(op, uses, seq, layouts_in(body));
    }
  }

  const char* op;
  Body body;
  UseList uses;  // Last, so that a task without any touches one cache line.
};

template <class Body>
void StreamState::execute(const char* op, Uses uses, std::uint64_t seq, Body& body) {
  if constexpr (std::is_base_of_v<OrderOnly, Body>) return body(*this, seq);
  const bool troubled =
      any_poison() || device_.failed() || seq <= drop_through_.load(std::memory_order_relaxed);
  if (troubled && skip(op, uses, seq)) [[unlikely]]
    return;
  if (!synchronous_) {
    RecentOp& recent = recent_[seq % recent_.size()];
    recent.op.store(op, std::memory_order_relaxed);
    recent.seq.store(seq, std::memory_order_release);
  }
  {
    trace::Ticks began = 0;
    if constexpr (requires { body.began; }) began = body.began;
    const trace::WorkScope traced(*this, op, seq, began);
    body(*this, seq);
  }
  if (borrowed()) [[unlikely]]
    mark(seq);  // Its owner may destroy it before we could ask.
  if (troubled) [[unlikely]]
    set_poison(uses, nullptr);
}

template <class Body>
Point StreamState::submit(const char* op, Uses uses, Dispatch dispatch, Body&& body) {
  const Unlocked unlocked(!synchronous_);
  const std::unique_lock lock = lock_for_submit(op);
  Clock waits;
  bool direct = false;
  bool has_prelude = false;
  Point point{this, 0};
  if (uses.empty()) {
    direct = schedule(waits, dispatch, has_prelude);
    point.seq = submitted_.load(std::memory_order_relaxed);
  } else {
    const HistoryLock histories(uses);
    histories.collect(this, waits);
    // Bytes from another stream begin a new step, so the last one gets a marker of its own.
    has_prelude = !synchronous_ && histories.changes_hands(this);
    direct = schedule(waits, dispatch, has_prelude);
    point.seq = submitted_.load(std::memory_order_relaxed);
    if (!waits.empty() && tracing()) [[unlikely]]
      trace::note_automatic_waits(*this, point.seq, waits, uses, layouts_in(body));
    histories.record(point);
  }
  if (!direct) {
    if (has_prelude) enqueue_waits(std::move(waits), WaitFor::bytes, point.seq - 1);
    ring_->emplace<WorkTask<std::decay_t<Body>>>(point.seq, op, uses, std::forward<Body>(body));
    announce(point.seq);
    return point;
  }
  if (has_prelude) issue_waits(waits, WaitFor::bytes, point.seq - 1);
  try {
    execute(op, uses, point.seq, body);
  } catch (...) {
    throw_error(op, uses, point.seq, layouts_in(body));
  }
  publish(point.seq);
  return point;
}

inline std::unique_lock<SpinLock> StreamState::lock_for_submit(const char* op) {
  require_host_thread(op);
  device_.require_healthy();
  std::unique_lock lock(lock_);
  if (submitted_.load(std::memory_order_relaxed) + 2 > room_through_) [[unlikely]] {
    wait_for_room(lock);
  }
  return lock;
}

[[gnu::always_inline]] inline bool StreamState::schedule(Clock& waits, Dispatch dispatch,
                                                         bool& has_prelude) {
  const std::uint64_t last = submitted_.load(std::memory_order_relaxed);
  bool direct = dispatch == Dispatch::direct_if_idle && issued() == last;
  if (!waits.empty()) {
    waits.erase_if([this](Point wait) { return clock_.covers(wait); });
    for (const Point& wait : waits) direct = direct && can_issue_now(wait, WaitFor::bytes);
  }
  if (!direct && !ring_) [[unlikely]]
    start_thread();
  if (!waits.empty()) {
    remember(waits);
    has_prelude = true;
  }
  submitted_.store(last + (has_prelude ? 2 : 1), std::memory_order_release);
  return direct;
}

inline void StreamState::remember(const Clock& waits) {
  // Looking at other streams' progress costs cache misses, so a short clock is left alone.
  if (clock_.size() > 4) clock_.erase_if([](Point known) { return known.settled(); });
  clock_.merge(waits);
}

inline void StreamState::announce(std::uint64_t seq) {
  queued_.store(seq, std::memory_order_release);
  if (asleep_.load(std::memory_order_relaxed) != 0) [[unlikely]]
    wake_thread();
}

}  // namespace devhal::detail
