#include "tools/timeline/observer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "base/lifecycle.h"
#include "base/text.h"
#include "base/thread.h"
#include "devhal/detail/frontend.h"
#include "devhal/error.h"
#include "runtime/root.h"
#include "tools/timeline/device_times.h"
#include "tools/timeline/ranges.h"
#include "tools/timeline/recording.h"
#include "tools/timeline/work_timer.h"

namespace devhal::detail {
namespace trace {
namespace {

/// On a stream's thread: the name that a launched function gave itself, and its number.
constinit thread_local std::uint64_t named_seq = 0;
thread_local std::string work_name;
thread_local WorkTimer timer;

void add_wait(StreamState& stream, const Log::Wait& wait) {
  introduce(wait.source);
  with_stream(stream, [&](Recording& recording) {
    if (recording.admit(sizeof wait + wait.tensor.size())) recording.log.waits.push_back(wait);
  });
}

/// "reading float32[4, 8] at 0x7f00 on cpu:0"
std::string describe_use(const Use& use, const Layout* layout) {
  std::string text = format_bytes(use.bytes());
  if (layout != nullptr) {
    text = concat(name(layout->dtype), "[");
    for (const std::int64_t extent : layout->shape) {
      text += concat(text.back() == '[' ? "" : ", ", extent);
    }
    text += ']';
  }
  const DeviceState& device = device_of(*use.block);
  const Address address = use.address();
  return concat(use.access == Access::read ? "reading " : "writing ", text, " at ",
                device.memory().traits().opaque
                    ? concat(hexadecimal(address.handle), "+", address.offset)
                    : hexadecimal(address.flat()),
                " on ", device.device().str());
}

/// Keeps the name that a launched function gave itself.
const char* name_of(Recording& recording, const char* op, const std::string& own) {
  if (const auto known = recording.log.names.find(own); known != recording.log.names.end()) {
    return known->c_str();
  }
  constexpr std::size_t kNodeBytes = 64;
  return recording.admit(kNodeBytes + own.size()) ? recording.log.names.insert(own).first->c_str()
                                                  : op;
}

void note_memory(Device device) noexcept {
  or_drop([&] {
    DeviceState* state = find_device(device);
    if (state == nullptr || state->failed()) return;
    const MemoryStats stats = state->pool().stats();
    with_recording([&](Recording& recording) {
      if (!recording.admit(sizeof(Log::Memory))) return;
      recording.log.memory.push_back(
          {device, ticks_now(), stats.allocated, stats.pending, stats.reserved});
    });
  });
}

void note_all_memory() {
  for (const DeviceState* device : open_devices()) note_memory(device->device());
}

/// Whether a use must run after the work at `source`. Its history is locked.
bool follows(const Use& use, Point source) {
  bool found = false;
  use.block->history.visit(use.range, [&](const History::Entry& old) {
    found |= old.point == source && (old.access == Access::write || use.access == Access::write);
  });
  return found;
}

/// Notes that the calling thread has queued the work at `point`. The recording knows its stream.
[[gnu::always_inline]] inline void note_submission(Recording& recording, Point point, Site site) {
  StreamState& stream = stream_of(point);
  if (recording.open_ranges != 0) add_to_ranges(recording, stream, point.seq);
  Site& last = recording.last_origins[stream.index()];
  if (std::exchange(last, site) != site && recording.admit(sizeof(Log::Origin))) {
    recording.log.origins.push_back({point, site});
  }
}

void note_pauses(Recording& recording, Point point) {
  for (const Log::Pause& pause : timer.pauses()) {
    if (recording.admit(sizeof pause)) recording.log.pauses.push_back(pause);
  }
  if (timer.preempted() != 0 && recording.admit(sizeof(Log::Preemption))) {
    recording.log.preemptions.push_back({point, timer.preempted()});
  }
}

/// Whether this thread runs the work of a stream, and does not just hand it to a device.
bool runs_work() { return on_stream_thread() && stream_of(*own_stream).synchronous(); }

struct Tracer final : Observer {
  /// A stream that had no work leaves its `first_seq` to the next one.
  void stream_closed(Timeline& timeline) noexcept override {
    const StreamState& stream = stream_of(timeline);
    if (!active() || stream.submitted() >= stream.first_seq()) return;
    with_recording([&](Recording& recording) {
      if (knows(recording, stream)) recording.known_streams[stream.index()] = 0;
    });
  }

  void held_back(Point point) noexcept override {
    const Site site = current_site();
    or_drop([&] {
      with_stream(stream_of(point),
                  [&](Recording& recording) { note_submission(recording, point, site); });
    });
  }

  void issuing(Point point) noexcept override {
    if (runs_work()) timer.start(point);
  }
  void core_taken() noexcept override {
    if (runs_work()) timer.resume("wait for a core");
  }
  void core_left() noexcept override {
    if (runs_work()) timer.pause();
  }

  void issued(Point point, const char* name, Ticks began) noexcept override {
    StreamState& stream = stream_of(point);
    Log::Work work{point, name, began, ticks_now()};
    const bool by_submitter = !on_stream_thread();
    const bool timed = !by_submitter && timer.finish(work);
    // Nobody waits for work that is complete when its call returns, so its line is not looked up.
    const Site site = by_submitter && !stream.synchronous() ? current_site() : 0;
    or_drop([&] {
      std::shared_ptr<DeviceTimes> device_times;
      with_stream(stream, [&](Recording& recording) {
        if (work.begin < recording.log.began) work.begin = 0;
        if (named_seq == point.seq) [[unlikely]]
          work.op = name_of(recording, name, work_name);
        if (!recording.admit(stream.synchronous() ? sizeof work : sizeof(Log::DeviceWork))) {
          recording.log.cut_at.try_emplace(&stream, point.seq);
        } else if (stream.synchronous()) {
          recording.log.work.push_back(work);
        } else {
          device_times = recording.device_times;
        }
        if (by_submitter) note_submission(recording, point, site);
        if (timed) note_pauses(recording, point);
      });
      if (device_times) device_times->follow(stream, work);
    });
  }

  void stream_waits(Timeline& stream, Point source, const Moment& /*moment*/) override {
    // The point before a stream's first stands for no work of its own.
    if (source.timeline == &stream || source.seq + 1 == stream_of(source).first_seq()) return;
    or_drop([&] {
      add_wait(stream_of(stream), {latest(stream), source, ticks_now(), current_site(), ""});
    });
  }

  void waits_for_bytes(Point point, const Clock& waits, Uses uses,
                       const Layouts& layouts) noexcept override {
    const Site site = current_site();
    const Point after{point.timeline, point.seq - 2};  // The waits take the number between.
    or_drop([&] {
      for (const Point& source : waits) {
        const auto cause =
            std::ranges::find_if(uses, [&](const Use& use) { return follows(use, source); });
        if (cause == uses.end()) continue;
        const auto index = static_cast<std::size_t>(cause - uses.begin());
        const Layout* layout = index < layouts.size() ? &layouts[index] : nullptr;
        add_wait(stream_of(point),
                 {after, source, ticks_now(), site, describe_use(*cause, layout)});
      }
    });
  }

  void host_blocked(const char* action, Ticks began, Point cause) noexcept override {
    const Log::Blocked blocked{action, began, ticks_now(), current_site(), cause, thread_id()};
    introduce(cause);
    with_recording([&](Recording& recording) {
      if (recording.admit(sizeof blocked)) recording.log.blocked.push_back(blocked);
    });
  }

  /// Small blocks are too many to read the statistics for each.
  void pool_changed(Device device, PoolChange change, Address /*address*/, std::size_t bytes,
                    const PoolName& /*pool*/) noexcept override {
    constexpr std::size_t kLarge = std::size_t{64} << 10;
    constexpr unsigned kEvery = 251;
    static constinit thread_local unsigned small = 0;
    const bool of_block = change == PoolChange::allocated || change == PoolChange::freed;
    if (change == PoolChange::resized || (of_block && (bytes >= kLarge || small++ % kEvery == 0))) {
      note_memory(device);
    }
  }
} tracer;

/// The trace is the parent's, and its markers belong to drivers that the child must not call.
HeldAcrossFork observer_across_fork(recording_lock, LockRank::leaf, [] {
  [[maybe_unused]] static constinit Recording* volatile kept_from_leak_checks = nullptr;
  tracer.set_active(false);
  kept_from_leak_checks = std::exchange(active_recording, nullptr);
});

/// Page faults would otherwise cost more than all else that recording an op does.
void prefer_huge_pages(std::vector<Log::Work>& work) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  void* first = work.data();
  std::size_t bytes = work.capacity() * sizeof(Log::Work);
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr) {
    madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
}

}  // namespace

void start_recording(std::size_t limit) {
  auto recording = std::make_unique<Recording>();
  recording->room = recording->log.limit = limit;
  recording->log.work.reserve(limit / sizeof(Log::Work));
  prefer_huge_pages(recording->log.work);
  recording->device_times = std::make_shared<DeviceTimes>();
  {
    std::unique_lock lock(recording_lock);
    if (active_recording != nullptr) {
      lock.unlock();
      throw DeviceError("trace: another trace is on, and a process records one at a time");
    }
    recording->began_nanoseconds = steady_nanoseconds();
    recording->log.began = ticks_now();
    active_recording = recording.release();
    tracer.set_active(true);
  }
  note_all_memory();
}

Log stop_recording() {
  std::shared_ptr<DeviceTimes> device_times;
  with_recording([&](Recording& recording) { device_times = recording.device_times; });
  std::vector<Point> unfinished = work_in_flight();
  for (Point& point : unfinished) point.seq = point.timeline->completed() + 1;
  device_times->collect();
  note_all_memory();

  std::unique_lock lock(recording_lock);
  tracer.set_active(false);
  const std::unique_ptr<Recording> recording(std::exchange(active_recording, nullptr));
  lock.unlock();
  Log& log = recording->log;
  const std::int64_t nanoseconds = steady_nanoseconds() - recording->began_nanoseconds;
  log.ended = std::max(ticks_now(), log.began + 1);
  log.nanoseconds_per_tick =
      static_cast<double>(nanoseconds) / static_cast<double>(log.ended - log.began);
  log.unfinished = unfinished.size();
  for (const Point& point : unfinished) log.cut_at.try_emplace(point.timeline, point.seq);
  return std::move(log);
}

}  // namespace trace

bool is_tracing() noexcept { return trace::tracer.active(); }

void name_running_function(std::string_view name) {
  if (own_stream == nullptr) return;
  trace::work_name = concat("launch ", name);
  trace::named_seq = stream_of(*own_stream).issued() + 1;
  if (trace::runs_work()) trace::timer.resume("wait for the GIL");
}

}  // namespace devhal::detail
