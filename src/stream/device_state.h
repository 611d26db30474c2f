#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/driver.h"
#include "pool/pool.h"
#include "stream/drains.h"
#include "stream/failures.h"
#include "stream/host_reads.h"
#include "stream/wait.h"

namespace devhal::detail {

/// Pools hold this while they grow or release. As in MXNet, CPU has one, and the rest share one.
std::mutex& growth_mutex(DeviceType type);

/// An open device as its streams see it: its driver's back end, its pool and its health. The
/// runtime adds the table of streams, in `OpenDevice`. It is never destroyed.
class DeviceState {
 public:
  Device device() const { return device_; }
  /// The device whose streams run this one's ops.
  DeviceState& compute() const { return compute_; }
  Backend& backend() const { return *compute_.backend_; }
  MemorySource& memory() const { return memory_; }
  Pool& pool() { return pool_; }
  Drains& drains() { return drains_; }
  ReadBuffers& read_buffers() { return read_buffers_; }
  Wait::Core waiting_core() const {
    return backend().computes_on_host() ? Wait::Core::shared : Wait::Core::spare;
  }
  /// An address in this device's memory, as a copy on one of `runner`'s queues must name it.
  CopyEnd copy_end(Address address, const DeviceState& runner) const;

  /// Copies host memory into a block that no work uses, and returns when that is complete.
  void upload(Address to, const void* from, std::size_t bytes);
  /// The other way, on an accelerator.
  void download(void* to, Address from, std::size_t bytes);

  /// Whether a fatal error has failed the whole device.
  bool failed() const { return failed_.load(std::memory_order_acquire); }
  /// Whether it has failed for having been open at a fork. Its driver must not be called.
  bool inherited() const { return inherited_; }
  FailurePtr fault() const { return failed() ? fault_ : nullptr; }
  /// Whether the device has failed and nobody has been told. True at most once.
  bool take_unseen_fault() { return failed() && !fault_seen_.exchange(true); }
  void require_healthy() const {
    if (failed()) [[unlikely]]
      throw_fault();
  }
  /// Calls the driver for a user, outside any stream. A fatal error fails the device.
  template <class Call>
  auto checked(Call call) {
    require_healthy();
    try {
      return call();
    } catch (const FatalDeviceError&) {
      fail(std::current_exception());
      throw_fault();
    }
  }
  /// Makes a call for which the driver may need memory of its own. If it has none, the pools give
  /// it what is idle, and the call is made once more.
  template <class Call>
  auto with_room(Call call) {
    try {
      return call();
    } catch (const OutOfMemoryError&) {
      release_idle_memory();
    }
    try {
      return call();
    } catch (const OutOfMemoryError& error) {
      throw OutOfMemoryError(error.what());  // This one becomes `last_error()`.
    }
  }
  /// Both of those, with the front end's lock released on an accelerator.
  template <class Call>
  auto call_driver(Call call) {
    const Unlocked unlocked(needs_accelerator());
    return checked([&] { return with_room(call); });
  }
  /// Empties every pool over the driver's memory.
  void release_idle_memory();
  /// Tells of another pool over that memory, pinned or shared, which lasts as long as the device.
  void add_pool(Pool& pool);
  /// For such a pool, of which observers hear nothing.
  PoolHooks pool_hooks();
  /// Waits while queued work alone holds more than the bound, in the backlog and this pool.
  void limit_run_ahead();

  bool fail_if_fatal(const std::exception_ptr& error) noexcept;
  /// Makes a call that tracks progress, and so has nobody to throw to. An error that is fatal, or
  /// that persists, fails the device. Returns whether the call was made.
  bool guard(const std::function<void()>& call) noexcept;

  std::atomic<bool> checks_hazards{false};  ///< The setting, for kernels.

  /// Whether a forked child goes on with the pool. Others' memory stays the parent's.
  bool keeps_pool_in_child() const;
  void restart_in_child();

 protected:
  DeviceState(Device device, std::unique_ptr<Backend> backend, const PoolSettings& settings);
  /// A device that is only memory, such as pinned memory. `compute` runs its ops, and `pinner`
  /// (if any) is the accelerator whose driver supplies it.
  DeviceState(Device device, DeviceState& compute, DeviceState* pinner, MemorySource& memory,
              const PoolSettings& settings);

  ~DeviceState() = default;

  /// Lines that name the unfinished work of each stream, for the report of a fault.
  virtual std::string describe_work_in_flight() = 0;

 private:
  struct OtherPool {
    Pool& pool;
    const OtherPool* next;
  };

  bool needs_accelerator() const { return !device_.is_host() || pinner_ != nullptr; }
  PoolHooks own_pool_hooks();
  void copy_aside(const char* action, CopyEnd to, CopyEnd from, std::size_t bytes);
  bool reclaim(Shortage& shortage);
  void empty_other_pools();
  Drains::Outcome drain();
  [[noreturn]] void throw_fault() const;
  void fail(const std::exception_ptr& error) noexcept;

  const Device device_;
  DeviceState& compute_;
  DeviceState* const pinner_ = nullptr;
  const std::unique_ptr<Backend> backend_;
  MemorySource& memory_;
  Pool pool_;
  std::atomic<const OtherPool*> other_pools_{nullptr};
  Drains drains_{[this] { return drain(); }};
  ReadBuffers read_buffers_;

  std::atomic<bool> failed_{false};
  mutable std::atomic<bool> fault_seen_{false};
  bool inherited_ = false;
  std::once_flag failing_;
  FailurePtr fault_;

  std::mutex uploads_mutex_;
  std::vector<std::unique_ptr<Queue>> upload_queues_;
};

/// An owner of blocks on one device. Every owner is one.
class DeviceOwner : public Owner {
 public:
  explicit DeviceOwner(DeviceState& device) : device_(device) {}
  DeviceState& device() const { return device_; }

 protected:
  ~DeviceOwner() = default;

 private:
  DeviceState& device_;
};

inline DeviceState& device_of(const Allocation& block) {
  return static_cast<const DeviceOwner*>(block.owner)->device();
}

}  // namespace devhal::detail
