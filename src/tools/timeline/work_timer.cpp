#include "tools/timeline/work_timer.h"

#include <cinttypes>
#include <cstdio>
#include <new>
#include <utility>

namespace devhal::detail::trace {
namespace {

// There are one to four ticks in a nanosecond.
/// A shorter wait before the work is left out of it, but not shown.
constexpr Ticks kShortestPause = 100'000;
/// Asking Linux takes some microseconds, so it is done no more often than this.
constexpr Ticks kReadEvery = 1'000'000;
/// Nanoseconds. Less than this may be from before the work, since the last reading can be old.
constexpr std::int64_t kLeastPreemption = 1'000'000;

}  // namespace

void WorkTimer::start(Point point) noexcept {
  point_ = point;
  first_ran_ = preempted_ = 0;
  pauses_.clear();
  begin_running();
}

void WorkTimer::resume(const char* name) noexcept {
  const bool first = first_ran_ == 0;
  const Ticks since = paused_at_ != 0 ? paused_at_ : running_since_;
  begin_running();
  if (first) first_ran_ = running_since_;
  if (first && running_since_ - since < kShortestPause) return;
  try {
    pauses_.push_back({point_, name, since, running_since_});
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the pause counts as work.
  }
}

void WorkTimer::pause() noexcept {
  if (paused_at_ != 0) return;
  paused_at_ = ticks_now();
  if (paused_at_ - running_since_ < kReadEvery || run_delay_ < 0) return;
  const std::int64_t before = run_delay_;
  read_run_delay();
  if (run_delay_ > before) preempted_ += run_delay_ - before;
}

bool WorkTimer::finish(Log::Work& work) noexcept {
  if (std::exchange(point_, {}) != work.point) return false;
  pause();
  if (first_ran_ != 0) work.begin = first_ran_;
  work.end = paused_at_;
  return true;
}

std::int64_t WorkTimer::preempted() const {
  return preempted_ >= kLeastPreemption ? preempted_ : 0;
}

void WorkTimer::begin_running() noexcept {
  paused_at_ = 0;
  running_since_ = ticks_now();
  if (running_since_ - read_at_ < kReadEvery) return;
  read_run_delay();
  running_since_ = read_at_;
}

void WorkTimer::read_run_delay() noexcept {
  run_delay_ = -1;
  if (std::FILE* file = std::fopen("/proc/thread-self/schedstat", "re")) {
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote them.
    if (std::fscanf(file, "%*s %" SCNd64, &run_delay_) != 1) run_delay_ = -1;
    std::fclose(file);
  }
  read_at_ = ticks_now();
}

}  // namespace devhal::detail::trace
