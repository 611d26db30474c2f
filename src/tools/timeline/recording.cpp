#include "tools/timeline/recording.h"

#include <pthread.h>
#include <sys/mman.h>

#include <utility>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/fork.h"
#include "runtime/registry.h"
#include "stream/device_state.h"
#include "tools/timeline/device_times.h"
#include "tools/timeline/hooks.h"

namespace devhal::detail::trace {
namespace {

const HeldAcrossFork held_across_fork(recording_lock);

/// The trace is the parent's, and its markers belong to drivers that the child must not call.
void abandon_in_child() {
  [[maybe_unused]] static constinit Recording* volatile kept_from_leak_checks = nullptr;
  trace_is_on = false;
  kept_from_leak_checks = std::exchange(active_recording, nullptr);
}

/// Early, so that in a child it runs before the runtime's other handlers.
[[gnu::constructor(101)]] void prepare() {
  pthread_atfork(nullptr, nullptr, abandon_in_child);
#if defined(__x86_64__)
  constexpr unsigned kPowerManagement = 0x80000007;
  constexpr unsigned kInvariantCounter = 1U << 8;
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid(kPowerManagement, &unused, &unused, &unused, &features);
  counter_is_steady = (features & kInvariantCounter) != 0;
#endif
}

/// Page faults would otherwise cost more than all else that recording an op does.
void prefer_huge_pages(std::vector<Log::Work>& work) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  void* first = work.data();
  std::size_t bytes = work.capacity() * sizeof(Log::Work);
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr) {
    madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
}

void note_all_memory() {
  for (const DeviceState* device : open_devices()) note_memory(device->device());
}

}  // namespace

void start_recording(std::size_t limit) {
  static constinit std::uint64_t traces = 0;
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
    recording->number = ++traces;
    recording->began_nanoseconds = steady_nanoseconds();
    recording->log.began = now();
    active_recording = recording.release();
    trace_is_on = true;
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
  trace_is_on = false;
  const std::unique_ptr<Recording> recording(std::exchange(active_recording, nullptr));
  lock.unlock();
  Log& log = recording->log;
  const std::int64_t nanoseconds = steady_nanoseconds() - recording->began_nanoseconds;
  log.ended = std::max(now(), log.began + 1);
  log.nanoseconds_per_tick =
      static_cast<double>(nanoseconds) / static_cast<double>(log.ended - log.began);
  log.unfinished = unfinished.size();
  for (const Point& point : unfinished) log.cut_at.try_emplace(point.timeline, point.seq);
  return std::move(log);
}

}  // namespace devhal::detail::trace
