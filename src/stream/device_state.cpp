#include "stream/device_state.h"

#include <algorithm>
#include <cstring>

#include "base/last_error.h"
#include "base/text.h"
#include "pool/policy.h"
#include "stream/backlog.h"
#include "stream/wait.h"

namespace devhal::detail {
namespace {

/// Stands in for a driver that a forked child must not call.
class NoMemory final : public MemorySource {
  Traits traits() const override { return {}; }
  MemoryInfo info() override { return {}; }
  std::uintptr_t allocate(std::size_t /*bytes*/) override { return 0; }
  void release(std::uintptr_t /*handle*/, std::size_t /*bytes*/) noexcept override {}
};

void await_any(const Clock& points) {
  const auto any_complete = [&] { return std::ranges::any_of(points, &Point::poll); };
  if (any_complete()) return;
  require_host_thread("allocating memory that is still in use");
  Wait(Wait::Kind::spinning, {}, "an allocation").until(any_complete);
}

}  // namespace

std::mutex& growth_mutex(DeviceType type) {
  static auto* const mutexes = new std::mutex[2];
  return mutexes[type == DeviceType::cpu ? 0 : 1];
}

DeviceState::DeviceState(Device device, std::unique_ptr<Backend> backend,
                         const PoolSettings& settings)
    : device_(device),
      compute_(*this),
      backend_(std::move(backend)),
      memory_(backend_->memory()),
      pool_(device.str(), memory_, settings, own_pool_hooks()) {}

DeviceState::DeviceState(Device device, DeviceState& compute, DeviceState* pinner,
                         MemorySource& memory, const PoolSettings& settings)
    : device_(device),
      compute_(compute),
      pinner_(pinner),
      memory_(memory),
      pool_(device.str(), memory_, settings, own_pool_hooks()) {
  if (pinner != nullptr) pinner->add_pool(pool_);
}

CopyEnd DeviceState::copy_end(Address address, const DeviceState& runner) const {
  const DeviceType driver = runner.device_.type();
  if (device_.type() == driver) return {address, CopyEnd::Kind::device, device_.id()};
  const bool pinned = pinner_ != nullptr && pinner_->device_.type() == driver;
  return {address, pinned ? CopyEnd::Kind::pinned : CopyEnd::Kind::pageable};
}

PoolHooks DeviceState::pool_hooks() {
  return {.reclaim = [this](Shortage& shortage) { return reclaim(shortage); },
          .run_blocking =
              [this](const std::function<void()>& step) {
                const Unlocked unlocked(needs_accelerator() || !ForeignCall::active());
                step();
              },
          .growth_mutex = &growth_mutex(device_.type()),
          .await_any = await_any,
          .may_wait = [] { return !on_stream_thread(); },
          .backlog = backlog_bytes,
          .release_may_stall = !device_.is_host() || device_.type() == DeviceType::cpu_pinned};
}

PoolHooks DeviceState::own_pool_hooks() {
  PoolHooks hooks = pool_hooks();
  hooks.changed = [device = device_](PoolChange change, Address address, std::size_t bytes,
                                     const PoolName& name) {
    notify(&Observer::pool_changed, device, change, address, bytes, name);
  };
  hooks.ran_out = [device = device_](std::size_t bytes, std::string& message) {
    notify_all(&Observer::out_of_memory, device, bytes, message);
  };
  return hooks;
}

/// A full collection of garbage is slow, so queued work gets a moment first. But that work may be
/// waiting for this very thread, so the garbage goes before any longer wait, and again after one.
bool DeviceState::reclaim(Shortage& shortage) {
  // Other threads may take what is freed and queue more, and a request that can never fit must end.
  constexpr std::size_t kExtraRounds = 256;
  constexpr double kMomentSeconds = 0.1;
  const bool first = shortage.rounds++ == 0;
  if (first) shortage.most_rounds = backlog_items() + kExtraRounds;
  // What ended before the first round is not known, so with a backlog that round only tries again.
  if (first ? backlog_items() != 0
            : shortage.rounds < shortage.most_rounds &&
                  await_backlog("an allocation", shortage.progress,
                                shortage.collected ? Timeout() : kMomentSeconds)) {
    shortage.collected = false;
  } else if (std::exchange(shortage.collected, true)) {
    return false;
  } else if (const Frontend* front = frontend()) {
    const bool aside = ForeignCall::active() && !front->holds_lock();
    aside ? front->collect_garbage_aside() : front->collect_garbage();
  }
  shortage.progress = backlog_progress();
  empty_other_pools();
  return true;
}

void DeviceState::limit_run_ahead() {
  constexpr std::size_t kAlwaysAllowed = kLeastRunAhead / 8;
  if (backlog_bytes() <= kAlwaysAllowed) return;
  collect_backlog();
  for (;;) {
    const std::uint64_t seen = backlog_progress();
    const std::size_t bytes = backlog_bytes();
    // One item is allowed at any size, or large batches could not overlap.
    if (bytes <= kAlwaysAllowed || backlog_items() <= 1) return;
    if (bytes + pool_.pending_bytes() <= kLeastRunAhead) return;
    if (!await_backlog("memory that queued work holds", seen)) return;
  }
}

void DeviceState::add_pool(Pool& pool) {
  auto* added = new OtherPool{pool, other_pools_};
  while (!other_pools_.compare_exchange_weak(added->next, added)) {
  }
}

void DeviceState::empty_other_pools() {
  for (const OtherPool* other = other_pools_; other != nullptr; other = other->next) {
    other->pool.empty_cache();
  }
}

void DeviceState::release_idle_memory() {
  pool_.empty_cache();
  empty_other_pools();
}

Drains::Outcome DeviceState::drain() {
  bool drained = false;
  if (!guard([&] { drained = backend().drain(); })) return Drains::Outcome::failed;
  return drained ? Drains::Outcome::drained : Drains::Outcome::refused;
}

bool DeviceState::keeps_pool_in_child() const {
  return !needs_accelerator() && device_.type() != DeviceType::cpu_shared;
}

void DeviceState::restart_in_child() {
  static constinit NoMemory nothing;
  if (keeps_pool_in_child()) return;
  if (!needs_accelerator()) return pool_.restart(memory_);
  pool_.restart(nothing);
  fault_ = silent_failure(
      concat(device_.str(), " cannot be used in this process, because it was open in the parent ",
             "at a fork; start processes with the method 'spawn' or 'forkserver'"));
  fault_seen_ = true;
  failed_ = true;
  inherited_ = true;
}

void DeviceState::upload(Address to, const void* from, std::size_t bytes) {
  constexpr std::size_t kQuickBytes = std::size_t{256} << 10;
  if (device_.is_host()) {  // On this thread: the compute pool may be busy for a long time.
    std::optional<Unlocked> unlocked;
    if (bytes > kQuickBytes) unlocked.emplace();
    std::memcpy(to.pointer(), from, bytes);
    return;
  }

  copy_aside("an upload", copy_end(to, *this), {address_of(from), CopyEnd::Kind::pageable}, bytes);
}

void DeviceState::download(void* to, Address from, std::size_t bytes) {
  copy_aside("a download", {address_of(to), CopyEnd::Kind::pageable}, copy_end(from, *this), bytes);
}

/// On a queue of its own, so that no stream's backlog delays it.
void DeviceState::copy_aside(const char* action, CopyEnd to, CopyEnd from, std::size_t bytes) {
  require_healthy();
  Blocked blocked(action);
  blocked.begin();
  const Unlocked unlocked;
  std::unique_ptr<Queue> queue;
  if (const std::lock_guard lock(uploads_mutex_); !upload_queues_.empty()) {
    queue = std::move(upload_queues_.back());
    upload_queues_.pop_back();
  }
  std::exception_ptr error;
  try {
    with_room([&] {
      if (!queue) queue = backend_->create_queue(0);
      queue->copy(to, from, bytes);
    });
  } catch (...) {
    error = std::current_exception();
    fail_if_fatal(error);
  }
  if (queue) {
    guard([&] { Wait(Wait::Kind::internal).until([&] { return queue->idle(); }, waiting_core()); });
    const std::lock_guard lock(uploads_mutex_);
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
    message += describe_work_in_flight();
    notify_all(&Observer::device_failed, device_, message);
    note_error(message);
    fault_ = silent_failure(std::move(message));
    if (!device_.is_host()) pool_.keep_all();
    failed_.store(true, std::memory_order_release);
  });
}

}  // namespace devhal::detail
