#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>
#include <vector>

#include "core/driver.h"
#include "devhal/stream.h"
#include "pool/pool.h"
#include "stream/drains.h"
#include "stream/failures.h"
#include "stream/host_reads.h"
#include "stream/wait.h"

namespace devhal::detail {

class StreamState;

/// Pools hold this while they grow or release. As in MXNet, CPU has one, and the rest share one.
std::mutex& growth_mutex(DeviceType type);
PoolHooks pool_hooks(Device device);

/// What the copies of a public Stream share. Its end closes the stream.
struct StreamHandle {
  StreamHandle(StreamState& opened, std::uint64_t number, StreamOptions chosen)
      : state(opened), id(number), options(std::move(chosen)) {}
  ~StreamHandle();
  StreamHandle(const StreamHandle&) = delete;
  StreamHandle& operator=(const StreamHandle&) = delete;

  StreamState& state;
  const std::uint64_t id;
  const StreamOptions options;
};

/// An open device: its driver's back end, its pool and its streams. It is never destroyed.
class DeviceState {
 public:
  DeviceState(Device device, std::unique_ptr<Backend> backend, const PoolSettings& settings);
  /// A device that is only memory, such as pinned memory. `compute` runs its ops, and `pinner`
  /// (if any) is the accelerator whose driver supplies it.
  DeviceState(Device device, DeviceState& compute, DeviceState* pinner, MemorySource& memory,
              const PoolSettings& settings);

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

  const Stream& default_stream() const { return *default_stream_; }
  Stream create_stream(StreamOptions options);
  /// The stream that is over this handle already, or else a new one.
  Stream borrow_stream(std::uintptr_t native_handle);
  /// Keeps a borrowed stream open while it has a deferred point, so that its next use finds it.
  void keep_while_deferred(const Stream& stream) noexcept;
  Stream find_stream(std::uint64_t id);
  void forget_stream(const StreamHandle& handle) noexcept;
  /// Takes back a stream that is closed and drained.
  void recycle(StreamState& stream) noexcept;
  /// The streams that are open or still draining.
  std::vector<StreamState*> streams();

  /// Copies host memory into a block that no work uses, and returns when that is complete.
  void upload(Address to, const void* from, std::size_t bytes);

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
    const Unlocked unlocked(!device_.is_host() || pinner_ != nullptr);
    return checked([&] { return with_room(call); });
  }
  /// Empties every cache of the driver's memory: this device's, its shared and its pinned pool's.
  void release_idle_memory();
  /// The second pool over an accelerator's memory, which holds its shared blocks.
  std::atomic<Pool*> shared_pool{nullptr};

  bool fail_if_fatal(const std::exception_ptr& error) noexcept;
  /// Makes a call that tracks progress, and so has nobody to throw to. An error that is fatal, or
  /// that persists, fails the device. Returns whether the call was made.
  bool guard(const std::function<void()>& call) noexcept;

 private:
  friend class Fork;

  Stream open_stream(std::unique_ptr<Queue> queue, StreamOptions options, bool borrowed);
  [[noreturn]] void throw_fault() const;
  void fail(const std::exception_ptr& error) noexcept;

  const Device device_;
  DeviceState& compute_;
  DeviceState* const pinner_ = nullptr;
  const std::unique_ptr<Backend> backend_;
  MemorySource& memory_;
  Pool pool_;
  Drains drains_{*this};
  ReadBuffers read_buffers_;
  std::optional<Stream> default_stream_;

  std::atomic<bool> failed_{false};
  mutable std::atomic<bool> fault_seen_{false};
  bool inherited_ = false;
  std::once_flag failing_;
  FailurePtr fault_;

  std::mutex borrowing_;  ///< Lets only one thread wrap a native handle. It comes before `mutex_`.
  std::mutex mutex_;
  std::uint64_t next_id_ = 0;
  std::map<std::uint64_t, std::weak_ptr<StreamHandle>> handles_;
  std::map<std::uint64_t, std::weak_ptr<StreamHandle>> by_identity_;  ///< See `Queue::identity`.
  std::vector<Stream> deferred_;
  std::unordered_set<StreamState*> active_;
  std::vector<StreamState*> spare_;
  std::vector<std::unique_ptr<Queue>> upload_queues_;
};

}  // namespace devhal::detail
