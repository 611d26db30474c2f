// The current device and stream: a thread's guards, else its front end's task, else the defaults.

#include "runtime/selection.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "devhal/detail/frontend.h"
#include "runtime/internals.h"
#include "runtime/settings.h"
#include "stream/wait.h"

namespace devhal {
namespace detail {
namespace {

std::atomic<bool> has_default{false};
std::atomic<Device> default_device;

Selection& own_selection() {
  static const pthread_key_t cleanup = [] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* selection) {
      thread_selection = nullptr;
      delete static_cast<Selection*>(selection);
    });
    return key;
  }();
  if (thread_selection == nullptr) {
    thread_selection = new Selection;
    pthread_setspecific(cleanup, thread_selection);
  }
  return *thread_selection;
}

}  // namespace

void Selection::enter(const void* owner, Device device) {
  choices_.push_back({owner, device, std::nullopt});
}

void Selection::enter(const void* owner, const Stream& stream) {
  choices_.push_back({owner, stream.device(), stream});
}

void Selection::leave(const void* owner) {
  const auto scope = std::ranges::find(choices_.rbegin(), choices_.rend(), owner, &Choice::owner);
  if (scope == choices_.rend()) {
    throw ValueError("a device or stream block was left in a thread or task that did not enter it");
  }
  choices_.erase(std::next(scope).base());
}

void Selection::set_stream(const Stream& stream) {
  if (const Stream* chosen = this->stream(stream.device())) {
    *const_cast<Stream*>(chosen) = stream;
  } else {
    choices_.insert(choices_.begin(), {nullptr, stream.device(), stream});
  }
}

}  // namespace detail

using namespace detail;

void set_device(Device device) {
  default_device = device;
  has_default = true;
}

Device current_device() {
  if (const Selection* own = thread_selection; own && own->device()) return *own->device();
  if (const Selection* task = task_selection(); task && task->device()) return *task->device();
  if (has_default.load(std::memory_order_acquire)) return default_device.load();
  static const Device initial = device_from_environment();
  return initial;
}

void set_current_stream(const Stream& stream) { own_selection().set_stream(stream); }

DeviceGuard::DeviceGuard(Device device) { own_selection().enter(this, device); }
// NOLINTNEXTLINE(bugprone-exception-escape): the constructor entered a scope.
DeviceGuard::~DeviceGuard() { own_selection().leave(this); }

StreamGuard::StreamGuard(const Stream& stream) { own_selection().enter(this, stream); }
// NOLINTNEXTLINE(bugprone-exception-escape): the constructor entered a scope.
StreamGuard::~StreamGuard() { own_selection().leave(this); }

}  // namespace devhal
