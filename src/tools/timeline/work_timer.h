#pragma once

#include <cstdint>
#include <vector>

#include "tools/timeline/log.h"

namespace devhal::detail::trace {

/// Tells the time for which a piece of work ran on a stream's thread from the time for which it
/// waited to run. Each such thread has its own.
class WorkTimer {
 public:
  void start(Point point) noexcept;
  /// The work runs, after a wait called `name` since the last `pause`, or else since `start`.
  void resume(const char* name) noexcept;
  void pause() noexcept;
  /// Narrows `work` to the time from when it first ran to when it last did. Returns false if it is
  /// not the work that was started.
  bool finish(Log::Work& work) noexcept;

  // These describe the finished work.
  const std::vector<Log::Pause>& pauses() const { return pauses_; }
  /// Nanoseconds between the pauses, in which the system ran other threads instead.
  std::int64_t preempted() const;

 private:
  void begin_running() noexcept;
  void read_run_delay() noexcept;

  Point point_{};
  Ticks first_ran_ = 0;  ///< 0 until the first `resume`.
  Ticks running_since_ = 0;
  Ticks paused_at_ = 0;  ///< 0 while it runs.
  std::vector<Log::Pause> pauses_;
  std::int64_t preempted_ = 0;
  /// The time that this thread has ever spent waiting for a core, as Linux last told it, or -1.
  std::int64_t run_delay_ = -1;
  Ticks read_at_ = 0;
};

}  // namespace devhal::detail::trace
