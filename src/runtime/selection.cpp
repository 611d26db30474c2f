// The current device, stream and MemPool: a thread's guards, else its front end's task, else the
// defaults.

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

/// The device and streams that one thread has selected, with the guards that it is in.
class Selection {
 public:
  void enter(const void* guard, Device device, std::optional<Stream> stream = {}) {
    choices_.push_back({guard, device, std::move(stream)});
  }
  void leave(const void* guard) noexcept {
    const auto scope = std::ranges::find(choices_.rbegin(), choices_.rend(), guard, &Choice::guard);
    if (scope != choices_.rend()) choices_.erase(std::next(scope).base());
  }
  /// Lasts until the end of the innermost guard that chose a stream of that device.
  void set_stream(const Stream& stream) {
    if (const Stream* chosen = this->stream(stream.device())) {
      *const_cast<Stream*>(chosen) = stream;
    } else {
      choices_.insert(choices_.begin(), {nullptr, stream.device(), stream});
    }
  }

  /// Each is null if there is no such choice.
  const Device* device() const {
    return choices_.empty() || choices_.back().guard == nullptr ? nullptr : &choices_.back().device;
  }
  const Stream* stream(Device device) const {
    for (auto choice = choices_.rbegin(); choice != choices_.rend(); ++choice) {
      if (choice->stream && choice->device == device) return &*choice->stream;
    }
    return nullptr;
  }

  /// Each with its guard, inwards.
  std::vector<std::pair<const void*, MemPool>> mem_pools;

 private:
  struct Choice {
    const void* guard;
    Device device;
    std::optional<Stream> stream;
  };

  /// First the streams that were set outside any guard; then the guards, inwards.
  std::vector<Choice> choices_;
};

// A plain pointer, which stays readable for frees from other thread-local and static destructors.
constinit thread_local Selection* thread_selection = nullptr;

std::atomic<bool> has_default{false};
std::atomic<Device> default_device;
std::atomic<const Device*> initial_device{nullptr};  ///< Once the environment has been read.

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
    any_thread_selects = true;
    thread_selection = new Selection;
    pthread_setspecific(cleanup, thread_selection);
  }
  return *thread_selection;
}

const Selection* guards_selection() {
  return any_thread_selects.load(std::memory_order_relaxed) ? thread_selection : nullptr;
}

[[gnu::noinline]] Device find_current_device() {
  if (const Selection* own = guards_selection(); own && own->device()) return *own->device();
  if (const Frontend* front = frontend()) {
    if (const Device* device = front->selected_device()) return *device;
  }
  if (has_default.load(std::memory_order_acquire)) return default_device.load();
  static const Device initial = device_from_environment();
  initial_device.store(&initial, std::memory_order_release);
  return initial;
}

}  // namespace

const Stream* chosen_stream(Device device) noexcept {
  if (const Selection* own = guards_selection()) {
    if (const Stream* stream = own->stream(device)) return stream;
  }
  const Frontend* front = frontend();
  return front != nullptr ? front->selected_stream(device) : nullptr;
}

const MemPool* selected_mem_pool(bool foreign) noexcept {
  if (!any_mem_pool()) return nullptr;
  if (const Selection* own = guards_selection(); own != nullptr && !own->mem_pools.empty()) {
    return &own->mem_pools.back().second;
  }
  const Frontend* front = frontend();
  return front != nullptr ? front->selected_mem_pool(foreign) : nullptr;
}

}  // namespace detail

using namespace detail;

void set_device(Device device) {
  default_device = device;
  has_default = true;
}

Device current_device() {
  if (may_have_chosen()) return find_current_device();
  if (has_default.load(std::memory_order_acquire)) return default_device.load();
  const Device* initial = initial_device.load(std::memory_order_acquire);
  return initial != nullptr ? *initial : find_current_device();
}

void set_current_stream(const Stream& stream) { own_selection().set_stream(stream); }

DeviceGuard::DeviceGuard(Device device) { own_selection().enter(this, device); }
DeviceGuard::~DeviceGuard() { own_selection().leave(this); }

StreamGuard::StreamGuard(const Stream& stream) {
  own_selection().enter(this, stream.device(), stream);
}
StreamGuard::~StreamGuard() { own_selection().leave(this); }

MemPoolGuard::MemPoolGuard(const MemPool& pool) {
  own_selection().mem_pools.emplace_back(this, pool);
}
MemPoolGuard::~MemPoolGuard() {
  std::erase_if(own_selection().mem_pools,
                [this](const auto& choice) { return choice.first == this; });
}

}  // namespace devhal
