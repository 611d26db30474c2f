#include "runtime/exit.h"

#include <unistd.h>

#include <cstdlib>

#include "runtime/registry.h"
#include "stream/device_state.h"
#include "stream/failures.h"
#include "stream/stream_state.h"

namespace devhal::detail {
namespace {

constexpr double kGraceSeconds = 2;

std::atomic<bool> prepared{false};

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

void drop_unstarted_work() {
  for (DeviceState* device : open_devices()) {
    for (StreamState* stream : device->streams()) stream->drop_unstarted();
  }
}

void at_exit() {
  if (!prepared) prepare_exit(false);
  // Whatever still runs, such as a daemon thread's work, must leave the drivers' libraries now.
  if (work_in_flight().empty()) return;
  drop_unstarted_work();
  for (DeviceState* device : open_devices()) device->backend().halt();
}

/// A driver loads libraries as it goes, and their exit handlers run before `at_exit`, under work
/// that still needs them. The main thread's own variables are destroyed before any handler runs.
struct BeforeExitHandlers {
  ~BeforeExitHandlers() {
    if (!prepared) drain(Wait::Kind::spinning, {}, true);
  }
};

[[gnu::constructor]] void watch_main_thread() {
  if (gettid() != getpid()) return;
  thread_local const BeforeExitHandlers watch;
}

}  // namespace

bool prepare_exit(bool abrupt) noexcept {
  prepared = true;
  const bool drained = !abrupt && drain(Wait::Kind::spinning, {});
  if (!drained) {
    drop_unstarted_work();
    drain(Wait::Kind::sleeping, kGraceSeconds);
  }
  print_unseen_failures();
  for (DeviceState* device : open_devices()) {
    if (device->take_unseen_fault()) print_unseen(device->fault()->message.c_str());
  }
  return drained;
}

void register_exit_handler() { std::atexit(at_exit); }

}  // namespace devhal::detail
