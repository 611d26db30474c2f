#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "devhal/export.h"
#include "devhal/memory.h"

namespace devhal {

namespace detail {
struct MemPoolState;
}

/// A user's two functions, which a `MemPool` calls once for each tensor in place of the driver.
///
/// `allocate` returns memory that is aligned to 16 bytes and ready for any stream, or null. `free`
/// is called when the memory's queued uses are complete, on any thread. Both get the native handle
/// of the device's default stream, run with the device current, and must not call devhal.
///
/// The allocator serves accelerators, and serves a CPU if the current device is a CPU when the pool
/// makes its first tensor there. OpenCL refuses it. The memory counts in the device's statistics
/// and limit, and a pool that has an allocator cannot sleep.
struct DEVHAL_API PluggableAllocator {
  /// The type of the function that allocates. A null result becomes OutOfMemoryError.
  using Allocate = void* (*)(std::size_t bytes, int device_id, void* stream);
  /// The type of the function that frees.
  using Free = void (*)(void* pointer, std::size_t bytes, void* stream);

  /// Uses these two functions. Throws ValueError if either is null.
  PluggableAllocator(Allocate allocate_function, Free free_function);
  /// Finds the functions in a shared library, which is never unloaded. Throws ValueError if either
  /// is missing.
  PluggableAllocator(const std::string& path, const std::string& alloc_fn_name,
                     const std::string& free_fn_name);

  Allocate allocate;  ///< The function that allocates.
  Free free;          ///< The function that frees.
};

/// The arguments of a `MemPool`.
struct MemPoolOptions {
  /// Where the memory comes from, in place of the device's pool.
  std::optional<PluggableAllocator> allocator = {};
  std::string name = {};  ///< For messages and snapshots. By default, "pool 1" and so on.
  std::optional<std::size_t> limit = {};  ///< The most bytes that its live tensors may hold.
};

/// A group of tensors, on any devices, with statistics and a limit of its own. It can give up its
/// memory and keep its addresses. Copies share one pool, its tensors may outlive it, and any thread
/// may call.
///
/// Its tensors share pages with other tensors while they total under 1 MiB, so those pages stay
/// reserved, as idle memory, during a sleep. The rest get pages that hold nothing else.
class DEVHAL_API MemPool {
 public:
  /// Makes a pool with no tensors, which reserves nothing.
  explicit MemPool(MemPoolOptions options = {});

  /// What messages, snapshots and the viewer call the pool.
  const std::string& name() const;
  /// The pool's statistics, over all devices. Memory that it frees is the device's at once, so
  /// `reserved` equals `allocated`. Both are 0 while it sleeps. Without a limit, `limit` is
  /// `SIZE_MAX`.
  MemoryStats memory_stats() const;
  /// Sets the pool's peaks to the current values.
  void reset_peaks() const;

  /// Waits for the queued uses of its tensors, and gives their pages to the system. Until `wake`,
  /// using one or making another throws DeviceError. Their contents are saved if `keep` is true,
  /// and otherwise reading one throws until it is overwritten. Does nothing if it is asleep.
  ///
  /// Pointers from `allocate` are not checked, so do not use them until `wake`. If the pool has
  /// held such pointers or buffers of an accelerator, the call waits for that whole device.
  ///
  /// It throws during a capture or an access, while an accelerator's tensor is exported, and where
  /// pages cannot move. If it throws, the pool is still awake, with nothing lost.
  void sleep(bool keep = false) const;
  /// Maps new pages at the same addresses. Does nothing if it is awake. If it throws, as for lack
  /// of memory, the pool is still asleep, with nothing lost.
  void wake() const;
  /// True from `sleep` until `wake`.
  bool is_asleep() const;

  friend bool operator==(const MemPool&, const MemPool&) = default;

 private:
  friend struct detail::MemPoolState;

  std::shared_ptr<detail::MemPoolState> state_;
};

/// Puts this thread's new tensors, buffers and pointers from `allocate` into a `MemPool`, until the
/// end of the scope. Memory from `memory_resource` does not join the pool.
class DEVHAL_API MemPoolGuard {
 public:
  /// Selects `pool` for this thread.
  explicit MemPoolGuard(const MemPool& pool);
  ~MemPoolGuard();
  MemPoolGuard(const MemPoolGuard&) = delete;
  MemPoolGuard& operator=(const MemPoolGuard&) = delete;
};

}  // namespace devhal
