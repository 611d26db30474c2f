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
struct DEVHAL_API PluggableAllocator {
  using Allocate = void* (*)(std::size_t bytes, int device_id, void* stream);
  using Free = void (*)(void* pointer, std::size_t bytes, void* stream);

  /// Each throws ValueError if a function is missing.
  PluggableAllocator(Allocate allocate_function, Free free_function);
  /// Finds them in a shared library, which is never unloaded.
  PluggableAllocator(const std::string& path, const std::string& alloc_fn_name,
                     const std::string& free_fn_name);

  Allocate allocate;
  Free free;
};

struct MemPoolOptions {
  std::optional<PluggableAllocator> allocator = {};
  std::string name = {};  ///< For messages and snapshots. By default, "pool 1" and so on.
  std::optional<std::size_t> limit = {};  ///< The most bytes that its live tensors may hold.
};

/// A group of tensors, on any devices, with statistics and a limit of its own. It can give up its
/// memory and keep its addresses. Copies share one pool, its tensors may outlive it, and any thread
/// may call.
class DEVHAL_API MemPool {
 public:
  explicit MemPool(MemPoolOptions options = {});

  const std::string& name() const;
  /// Memory that it frees is the device's at once, so `reserved` equals `allocated`. Both are 0
  /// while it sleeps. Without a limit, `limit` is `SIZE_MAX`.
  MemoryStats memory_stats() const;
  void reset_peaks() const;

  /// Waits for the queued uses of its tensors, and gives their pages to the system. Until `wake`,
  /// using one or making another throws DeviceError. Their contents are saved if `keep` is true,
  /// and are otherwise poisoned until they are overwritten. Does nothing if it is asleep.
  ///
  /// If it throws, the pool is still awake, with nothing lost.
  void sleep(bool keep = false) const;
  /// Maps new pages at the same addresses. Does nothing if it is awake. If it throws, as for lack
  /// of memory, the pool is still asleep, with nothing lost.
  void wake() const;
  bool is_asleep() const;

  friend bool operator==(const MemPool&, const MemPool&) = default;

 private:
  friend struct detail::MemPoolState;

  std::shared_ptr<detail::MemPoolState> state_;
};

/// Has this thread's new tensors and buffers come from a pool, until the end of the scope.
class DEVHAL_API MemPoolGuard {
 public:
  explicit MemPoolGuard(const MemPool& pool);
  ~MemPoolGuard();
  MemPoolGuard(const MemPoolGuard&) = delete;
  MemPoolGuard& operator=(const MemPoolGuard&) = delete;
};

}  // namespace devhal
