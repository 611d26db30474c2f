#include "stream/device_state.h"

#include <algorithm>
#include <cstring>

#include "base/last_error.h"
#include "base/text.h"
#include "runtime/internals.h"
#include "runtime/registry.h"
#include "stream/stream_state.h"
#include "stream/wait.h"
#include "tools/dump/dump.h"
#include "tools/sites/call_site.h"
#include "tools/snapshot/snapshot.h"
#include "tools/timeline/hooks.h"

namespace devhal::detail {

PoolHooks pool_hooks(Device device) {
  PoolHooks hooks;
  hooks.growth_mutex = &growth_mutex(device.type());
  hooks.collect_garbage = [device] {
    if (const Frontend* front = frontend()) front->collect_garbage();
    const DeviceState* state = find_device(device);
    if (Pool* shared = state != nullptr ? state->shared_pool.load() : nullptr)
      shared->empty_cache();
  };
  hooks.run_blocking = [](const std::function<void()>& step) {
    const Unlocked unlocked;
    step();
  };
  hooks.release_may_stall = !device.is_host() || device.type() == DeviceType::cpu_pinned;
  hooks.may_wait = [] { return !is_stream_thread; };
  hooks.await_any = [](const Clock& points) {
    const auto any_complete = [&] {
      return std::any_of(points.begin(), points.end(), [](Point point) { return point.poll(); });
    };
    if (any_complete()) return;
    require_host_thread("allocating memory that is still in use");
    Wait(Wait::Kind::spinning, {}, "an allocation").until(any_complete);
  };
  hooks.changed = [device] { trace::note_memory(device); };
  hooks.call_site = current_site;
  hooks.snapshot = snapshot_out_of_memory;
  return hooks;
}

std::mutex& growth_mutex(DeviceType type) {
  static auto* const mutexes = new std::mutex[2];
  return mutexes[type == DeviceType::cpu ? 0 : 1];
}

StreamHandle::~StreamHandle() {
  state.device().forget_stream(*this);
  state.close();
}

DeviceState::DeviceState(Device device, std::unique_ptr<Backend> backend,
                         const PoolSettings& settings)
    : device_(device),
      compute_(*this),
      backend_(std::move(backend)),
      memory_(backend_->memory()),
      pool_(device.str(), memory_, settings, pool_hooks(device)) {
  default_stream_ = open_stream(backend_->create_queue(0), {}, false);
}

DeviceState::DeviceState(Device device, DeviceState& compute, DeviceState* pinner,
                         MemorySource& memory, const PoolSettings& settings)
    : device_(device),
      compute_(compute),
      pinner_(pinner),
      memory_(memory),
      pool_(device.str(), memory_, settings, pool_hooks(device)) {}

CopyEnd DeviceState::copy_end(Address address, const DeviceState& runner) const {
  const DeviceType driver = runner.device_.type();
  if (device_.type() == driver) return {address, CopyEnd::Kind::device, device_.id()};
  const bool pinned = pinner_ != nullptr && pinner_->device_.type() == driver;
  return {address, pinned ? CopyEnd::Kind::pinned : CopyEnd::Kind::pageable};
}

Stream DeviceState::create_stream(StreamOptions options) {
  std::unique_ptr<Queue> queue =
      call_driver([&] { return backend_->create_queue(options.priority); });
  return open_stream(std::move(queue), std::move(options), false);
}

Stream DeviceState::borrow_stream(std::uintptr_t native_handle) {
  const Unlocked unlocked;
  std::unique_ptr<Queue> queue = call_driver([&] { return backend_->borrow_queue(native_handle); });
  if (!queue) throw ValueError(concat("from_native: ", device_.str(), " has no native streams"));
  const std::lock_guard borrowing(borrowing_);
  std::unique_lock lock(mutex_);
  const auto entry = by_identity_.find(queue->identity());
  std::shared_ptr<StreamHandle> known =
      entry == by_identity_.end() ? nullptr : entry->second.lock();
  lock.unlock();
  if (!known) return open_stream(std::move(queue), {}, true);
  known->state.start_handing_over();
  known->state.mark_deferred();
  return Internals::stream(std::move(known));
}

void DeviceState::keep_while_deferred(const Stream& stream) noexcept {
  // Closing the oldest demands a drain, which completes the points of all the others too.
  constexpr std::size_t kMostKept = 128;
  std::vector<Stream> dropped;  // After the lock, which closing takes.
  try {
    const std::lock_guard lock(mutex_);
    if (std::ranges::find(deferred_, stream) != deferred_.end()) return;
    dropped = deferred_;
    std::erase_if(deferred_,
                  [](const Stream& old) { return latest(Internals::state(old)).complete(); });
    if (deferred_.size() >= kMostKept) deferred_.erase(deferred_.begin());
    deferred_.push_back(stream);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): closing it demands a drain.
  }
}

void DeviceState::release_idle_memory() {
  for (DeviceState* other : open_devices()) {
    if (other == this || other->pinner_ == this) other->pool_.empty_cache();
  }
  if (Pool* shared = shared_pool) shared->empty_cache();
}

Stream DeviceState::open_stream(std::unique_ptr<Queue> queue, StreamOptions options,
                                bool borrowed) {
  StreamState* state = nullptr;
  std::uint64_t id = 0;
  {
    const std::lock_guard lock(mutex_);
    id = next_id_++;
    // An old stream's unreported failure must not surface on a new one.
    const auto spare = std::find_if(spare_.rbegin(), spare_.rend(),
                                    [](StreamState* old) { return !old->carries_failure(); });
    if (spare != spare_.rend()) {
      state = *spare;
      spare_.erase(std::next(spare).base());
    }
  }
  if (state == nullptr) state = new StreamState(*this);
  const std::uint64_t identity = queue->identity();
  const std::string name = options.name.empty() ? "" : concat(" ", quoted(options.name));
  state->open(std::move(queue), concat("stream ", id, name, " of ", device_.str()), borrowed);
  auto handle = std::make_shared<StreamHandle>(*state, id, std::move(options));
  const std::lock_guard lock(mutex_);
  active_.insert(state);
  handles_[id] = handle;
  if (identity != 0) by_identity_[identity] = handle;
  return Internals::stream(std::move(handle));
}

Stream DeviceState::find_stream(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto entry = handles_.find(id);
  std::shared_ptr<StreamHandle> handle = entry == handles_.end() ? nullptr : entry->second.lock();
  if (!handle) throw ValueError(concat(device_.str(), " has no stream with the id ", id));
  return Internals::stream(std::move(handle));
}

void DeviceState::forget_stream(const StreamHandle& handle) noexcept {
  const std::lock_guard lock(mutex_);
  handles_.erase(handle.id);
  const auto entry = by_identity_.find(handle.state.queue().identity());
  if (entry != by_identity_.end() && entry->second.expired()) by_identity_.erase(entry);
}

void DeviceState::recycle(StreamState& stream) noexcept {
  const std::lock_guard lock(mutex_);
  active_.erase(&stream);
  spare_.push_back(&stream);
}

std::vector<StreamState*> DeviceState::streams() {
  const std::lock_guard lock(mutex_);
  return {active_.begin(), active_.end()};
}

void DeviceState::upload(Address to, const void* from, std::size_t bytes) {
  constexpr std::size_t kQuickBytes = std::size_t{256} << 10;
  if (device_.is_host()) {  // On this thread: the compute pool may be busy for a long time.
    std::optional<Unlocked> unlocked;
    if (bytes > kQuickBytes) unlocked.emplace();
    std::memcpy(to.pointer(), from, bytes);
    return;
  }

  // A queue of its own, so that no stream's backlog delays it.
  require_healthy();
  trace::Blocked blocked("an upload");
  blocked.begin();
  const Unlocked unlocked;
  std::unique_ptr<Queue> queue;
  if (const std::lock_guard lock(mutex_); !upload_queues_.empty()) {
    queue = std::move(upload_queues_.back());
    upload_queues_.pop_back();
  }
  std::exception_ptr error;
  try {
    with_room([&] {
      if (!queue) queue = backend_->create_queue(0);
      queue->copy(copy_end(to, *this), {address_of(from), CopyEnd::Kind::pageable}, bytes);
    });
  } catch (...) {
    error = std::current_exception();
    fail_if_fatal(error);
  }
  if (queue) {
    guard([&] { Wait(Wait::Kind::internal).until([&] { return queue->idle(); }, waiting_core()); });
    const std::lock_guard lock(mutex_);
    upload_queues_.push_back(std::move(queue));
  }
  require_healthy();
  if (error) std::rethrow_exception(error);
}

bool DeviceState::fail_if_fatal(const std::exception_ptr& error) noexcept {
  try {
    std::rethrow_exception(error);
  } catch (const FatalDeviceError&) {
    fail(error);
    return true;
  } catch (...) {
    return false;
  }
}

bool DeviceState::guard(const std::function<void()>& call) noexcept {
  constexpr int kAttempts = 3;
  for (int attempt = 1; !failed(); ++attempt) {
    try {
      call();
      return true;
    } catch (...) {
      const std::exception_ptr error = std::current_exception();
      if (!fail_if_fatal(error) && attempt == kAttempts) fail(error);
    }
  }
  return false;
}

void DeviceState::throw_fault() const {
  fault_seen_ = true;
  throw DeviceError(fault_->message);
}

void DeviceState::fail(const std::exception_ptr& error) noexcept {
  std::call_once(failing_, [&] {
    std::string message = concat(device_.str(), " has failed: ", describe(error));
    for (const StreamState* stream : streams()) {
      const std::string ops = stream->ops_in_flight();
      if (!ops.empty()) message += concat("\nin flight on ", stream->label(), ": ", ops);
    }
    message += dump_fault(device_.str(), message);
    note_error(message);
    fault_ = silent_failure(std::move(message));
    if (!device_.is_host()) pool_.keep_all();
    failed_.store(true, std::memory_order_release);
  });
}

}  // namespace devhal::detail
