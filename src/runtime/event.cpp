#include "runtime/event.h"

#include <mutex>

#include "base/lifecycle.h"
#include "base/text.h"
#include "devhal/stream.h"
#include "runtime/internals.h"
#include "stream/host_wait.h"
#include "stream/submit.h"

namespace devhal {
namespace detail {

namespace {

/// Events share a few locks, so that a fork can take them all.
class EventLocks {
 public:
  SpinLock& of(const void* event) {
    return locks_[reinterpret_cast<std::uintptr_t>(event) / 64 % locks_.size()].lock;
  }
  void lock() {
    for (Padded& each : locks_) each.lock.lock();
  }
  void unlock() {
    for (Padded& each : locks_) each.lock.unlock();
  }

 private:
  struct alignas(kCacheLine) Padded {
    SpinLock lock;
  };

  std::array<Padded, 31> locks_;
};

constinit EventLocks event_locks;
HeldAcrossFork event_across_fork(event_locks);

}  // namespace

EventState::EventState(EventOptions chosen) : options(chosen), lock(event_locks.of(this)) {}

std::pair<Point, Moment> EventState::place(const char* action) {
  {
    const std::lock_guard guard(lock);
    if (!latest.captured) return {latest.point, latest.moment};
  }
  if (is_capturing()) return {};  // A graph runs its work in the order of the calls.
  throw DeviceError(concat(action, ": the event was last recorded in a graph's capture, and has a ",
                           "meaning only there; record it after replay()"));
}

namespace {

struct RecordMarker {
  static constexpr WorkKind kKind = WorkKind::marker;
  void run(Issuer& issuer, std::uint64_t seq) const {
    if (issuer.synchronous()) {
      *stamp = issuer.queue().record(true);
    } else {
      issuer.progress().markers().mark(seq, stamp != nullptr, {}, stamp.get());
    }
  }

  Stamp stamp;
};

EventState::Record new_record(const EventState& event, StreamState& stream) {
  EventState::Record record{.stamp = nullptr, .moment = moment_of(stream)};
  record.point = latest(stream);
  if (event.options.enable_timing) record.stamp = std::make_shared<Stamp::element_type>();
  if (record.stamp || !stream.synchronous()) {
    record.point = stream.submit(Command{"record", {}, RecordMarker{record.stamp}});
  }
  return record;
}

EventState::Record captured_record(const EventState& event) {
  if (event.options.enable_timing) refuse_in_capture("recording a timed event");
  return {.stamp = nullptr, .moment = nullptr, .captured = true};
}

EventState::Record timed_record(EventState& state, const char* which) {
  const auto refuse = [&](const char* reason) {
    throw DeviceError(concat("elapsed_time: the ", which, " event ", reason));
  };
  std::unique_lock guard(state.lock);
  EventState::Record record = state.latest;
  guard.unlock();
  if (!state.options.enable_timing) refuse("is not timed; make it with enable_timing=True");
  if (record.point.timeline == nullptr) refuse("was never recorded; call its record() first");
  if (!record.point.poll()) refuse("is not complete yet; call its synchronize() first");
  stream_of(record.point).device().require_healthy();
  if (!*record.stamp) refuse("has no time, because its record failed");
  return record;
}

}  // namespace
}  // namespace detail

using namespace detail;

Event::Event(EventOptions options) : state_(std::make_shared<EventState>(options)) {}

void Event::record() { record(current_stream()); }

void Event::record(const Stream& stream) {
  require_host_thread("record");
  StreamState& state = Internals::state(stream);
  if (const Point old = state_->point();
      old.timeline != nullptr && &stream_of(old).device() != &state.device()) {
    throw ValueError(concat("record: the event belongs to ", stream_of(old).device().device().str(),
                            " and the stream to ", stream.device().str(), "; use another event"));
  }
  EventState::Record record =
      is_capturing() ? captured_record(*state_) : new_record(*state_, state);
  const std::lock_guard guard(state_->lock);
  std::swap(state_->latest, record);
}

void Event::wait() const { wait(current_stream()); }

void Event::wait(const Stream& stream) const {
  const auto [point, moment] = state_->place("wait");
  if (point.timeline != nullptr) Internals::state(stream).submit_wait(point, moment);
}

bool Event::query() const {
  const Point point = state_->place("query").first;
  if (point.timeline == nullptr) return true;
  const bool complete = point.poll();
  stream_of(point).device().require_healthy();
  return complete;
}

void Event::synchronize(Timeout timeout) const {
  const Wait::Kind kind = state_->options.blocking ? Wait::Kind::sleeping : Wait::Kind::spinning;
  require_no_capture("synchronize");
  const auto [point, moment] = state_->place("synchronize");
  if (point.timeline != nullptr) return host_wait("synchronize", point, moment, timeout, kind);
  const Wait checks_the_timeout(kind, timeout);
}

double Event::elapsed_time(const Event& end) const {
  const EventState::Record first = timed_record(*state_, "start");
  const EventState::Record last = timed_record(*end.state_, "end");
  const Device from = stream_of(first.point).device().device();
  const Device to = stream_of(last.point).device().device();
  if (from != to) {
    throw ValueError(concat("elapsed_time: the events are on different devices, ", from.str(),
                            " and ", to.str(), ", which share no clock"));
  }
  return stream_of(first.point).device().call_driver([&] {
    return (*first.stamp)->elapsed_until(**last.stamp);
  });
}

std::optional<Device> Event::device() const {
  const Point point = state_->point();
  if (point.timeline == nullptr) return std::nullopt;
  return stream_of(point).device().device();
}

EventOptions Event::options() const { return state_->options; }
bool Event::recorded() const { return state_->point().timeline != nullptr; }

}  // namespace devhal
