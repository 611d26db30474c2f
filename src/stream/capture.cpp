#include "stream/capture.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "base/lifecycle.h"
#include "base/text.h"

namespace devhal::detail {
namespace {

struct Open {
  std::uint64_t thread;
  std::uintptr_t task;
  std::shared_ptr<Capture> capture;
};

constinit SpinLock lock;
constinit std::list<Open>* captures = nullptr;
constinit std::uint64_t threads = 0;
/// 0 until the thread first captures. Unlike its id, no later thread gets the same.
constinit thread_local std::uint64_t own_thread = 0;
constinit thread_local std::uintptr_t named_task = 0;

/// A child's work runs. The entries are kept, since dropping them could run the user's code.
HeldAcrossFork capture_across_fork(lock, LockRank::leaf, [] {
  [[maybe_unused]] static constinit std::list<Open>* volatile kept_from_leak_checks = nullptr;
  if (any_capture()) kept_from_leak_checks = std::exchange(captures, nullptr);
  open_captures = 0;
});

std::uintptr_t running_task() {
  const Frontend* front = frontend();
  return named_task != 0 || front == nullptr ? named_task : front->running_task();
}

}  // namespace

void name_running_task(std::uintptr_t task) noexcept { named_task = task; }

bool is_capturing() { return any_capture() && own_capture(); }

std::shared_ptr<Capture> own_capture() {
  if (own_thread == 0) return nullptr;
  const std::uintptr_t task = running_task();
  const std::lock_guard guard(lock);
  if (captures == nullptr) return nullptr;
  for (const Open& open : *captures) {
    if (open.thread == own_thread && open.task == task) return open.capture;
  }
  return nullptr;
}

void open_capture(std::shared_ptr<Capture> capture) {
  if (own_capture()) {
    throw DeviceError("Graph: this thread or task is capturing another graph; end that first");
  }
  std::list<Open> added = {{0, running_task(), std::move(capture)}};
  const std::lock_guard guard(lock);
  if (captures == nullptr) captures = new std::list<Open>;
  if (own_thread == 0) own_thread = ++threads;
  added.front().thread = own_thread;
  captures->splice(captures->end(), added);
  ++open_captures;
}

bool close_capture(const Capture& capture) noexcept {
  std::list<Open> closed;
  {
    const std::lock_guard guard(lock);
    if (captures == nullptr) return false;
    const auto open = std::ranges::find_if(
        *captures, [&](const Open& each) { return each.capture.get() == &capture; });
    if (open == captures->end()) return false;
    closed.splice(closed.end(), *captures, open);
    --open_captures;
  }
  if (closed.front().thread != own_thread) {
    const Unlocked unlocked;
    Wait(Wait::Kind::internal).until([&] { return closed.front().capture.use_count() == 1; });
  }
  return true;
}

void refuse_in_capture(const char* action) {
  throw DeviceError(concat(action, ": this cannot be done while a graph is captured, since the ",
                           "work is only being recorded; do it before the capture, or after a ",
                           "replay"));
}

}  // namespace devhal::detail
