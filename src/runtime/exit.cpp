#include "runtime/exit.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/lifecycle.h"
#include "base/thread.h"
#include "devhal/detail/frontend.h"
#include "drivers/common/calls.h"
#include "runtime/root.h"
#include "stream/backlog.h"
#include "stream/failures.h"
#include "stream/host_wait.h"

namespace devhal::detail {
namespace {

constexpr double kGraceSeconds = 2;
constexpr double kPatienceSeconds = 5;

std::atomic<bool> prepared{false};
std::atomic<bool> finishes_late{false};

/// Waits for the work queued so far. Returns whether it completed.
bool drain(Wait::Kind kind, Timeout timeout, bool accelerators_only = false) noexcept {
  try {
    require_host_thread("exit");
    Wait wait(kind, timeout, "exit");
    for (const Point& point : work_in_flight()) {
      if (accelerators_only && stream_of(point).synchronous()) continue;
      wait_or_time_out("exit", point, wait);
    }
    return true;
  } catch (...) {  // Interrupted, timed out, or a launched function called exit.
    return false;
  }
}

/// An action may be inside another library's deleter, which aborts if its interpreter goes first.
void retire_backlog_thread() noexcept try {
  stop_backlog_thread();
  Wait(Wait::Kind::sleeping, kGraceSeconds, "exit").until([] { return !backlog_thread_is_busy(); });
} catch (...) {  // NOLINT(bugprone-empty-catch): the exit goes on.
}

void drop_unstarted_work() {
  for (StreamState* stream : all_streams()) stream->drop_unstarted();
}

/// On a stream's thread `work` stays, so that it refuses to wait for itself.
void with_drivers(const std::function<void()>& work) noexcept {
  if (!Root::has_accelerator || on_stream_thread()) return work();
  const Unlocked unlocked;
  call_on_fresh_thread(work);
}

/// It runs once for each device. After a halt, a driver's own exit handlers may have run.
void at_exit() {
  static constinit bool halted = false;
  stop_backlog_thread();
  if (!prepared) with_drivers([] { prepare_exit(false); });
  tell_participants_of_exit();
  // Whatever still runs, such as a daemon thread's work, must leave the drivers' libraries now.
  bool idle = false;
  if (!halted) with_drivers([&] { idle = work_in_flight().empty(); });
  finishes_late = idle && frontend() == nullptr && !Root::has_accelerator;
  if (idle) return;
  drop_unstarted_work();
  halted = true;
  for (DeviceState* device : open_devices()) device->backend().halt();
}

void finish_accelerators_work() {
  if (!drain_for_exit()) return;
  drain(Wait::Kind::spinning, {}, true);
  collect_backlog();
}

/// The program's statics, and the libraries that a driver loads as it goes, are destroyed before
/// `at_exit` runs, and queued work may need them. The main thread's own variables are destroyed
/// before any handler runs.
struct BeforeExitHandlers {
  ~BeforeExitHandlers() {
    if (!prepared) with_drivers(finish_accelerators_work);
    stop_backlog_thread();
  }
};

[[gnu::constructor]] void watch_main_thread() {
  if (thread_id() != getpid()) return;
  thread_local const BeforeExitHandlers watch;
}

/// The handlers that were registered before ours run after it, and may queue more work. By now an
/// interpreter or a vendor's library may have shut down, so this is for C++ on the CPU.
[[gnu::destructor]] void after_exit_handlers() {
  if (finishes_late) prepare_exit(false);
}

/// The thread that forks becomes the child's main one.
struct MainThread final : Participant {
  MainThread() noexcept : Participant(LockRank::leaf) {}
  void restart_in_child() noexcept override { watch_main_thread(); }
} main_thread;

}  // namespace

bool drain_for_exit() noexcept try {
  require_host_thread("exit");
  const std::vector<Point> points = work_in_flight();
  const auto work_left = [&] {
    std::uint64_t left = 0;
    for (const Point& point : points)
      left += point.seq - std::min(point.seq, point.timeline->completed());
    return left;
  };
  for (std::uint64_t before = UINT64_MAX, left = 0; (left = work_left()) != 0 && left < before;) {
    before = left;
    Wait wait(Wait::Kind::spinning, kPatienceSeconds, "exit");
    for (const Point& point : points) stream_of(point).wait_complete(point.seq, wait);
  }
  return true;
} catch (...) {
  return false;
}

bool prepare_exit(bool abrupt) noexcept {
  prepared = true;
  const bool drained = !abrupt && drain(Wait::Kind::spinning, {});
  if (!drained) {
    drop_unstarted_work();
    drain(Wait::Kind::sleeping, kGraceSeconds);
  }
  retire_backlog_thread();
  print_unseen_failures();
  for (DeviceState* device : open_devices()) {
    if (device->take_unseen_fault()) print_unseen(device->fault()->message.c_str());
  }
  return drained;
}

void register_exit_handler() { std::atexit(at_exit); }

}  // namespace devhal::detail
