#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "devhal/export.h"
#include "devhal/mxnet/base.h"

namespace mxnet {

/// MXNet's storage manager, on devhal's pools. Any thread may call it, even from a static
/// destructor. Errors are devhal's, which derive from `std::runtime_error` as MXNet's do.
class DEVHAL_API Storage {
 public:
  /// Describes one allocation. Copying a handle does not copy or own the memory.
  struct Handle {
    void* dptr{nullptr};  ///< The address, or null if the size is 0.
    size_t size{0};       ///< The bytes that were requested.
    Context ctx;          ///< The device that holds the memory.
    int shared_pid{-1};   ///< With `shared_id`, names `CPUShared` memory for another process.
    int shared_id{-1};    ///< The other half of that name. It is not a file descriptor.
  };

  /// Allocates `size` bytes that no queued work uses, aligned to 256 bytes or more. A size of 0
  /// gives a null `dptr`. Throws `devhal::OutOfMemoryError` if the memory cannot be had.
  Handle Alloc(size_t size, Context ctx) {
    Handle handle;
    handle.size = size;
    handle.ctx = ctx;
    Alloc(&handle);
    return handle;
  }
  /// Allocates as the other overload does, from the handle's `size` and `ctx`, and sets `dptr`. On
  /// `CPUShared` it also sets `shared_pid` and `shared_id` or, if they are set already, attaches to
  /// the memory that they name. Attaching throws unless `SharedIncrementRefCount` allowed for it.
  virtual void Alloc(Handle* handle) = 0;
  /// Waits for the declared uses of shared memory, then keeps the memory alive for one `Alloc` that
  /// attaches to it.
  virtual void SharedIncrementRefCount(Handle handle) = 0;

  /// Returns memory to the pool without waiting. It is reused only after the work queued so far on
  /// the stream that was current at `Alloc`, and on the stream that is current at this call.
  ///
  /// A null `dptr` is ignored. A second free or a foreign pointer throws `devhal::ValueError`, but
  /// a stale handle cannot be detected once its address has been handed out again.
  virtual void Free(Handle handle) = 0;
  /// Waits for every stream of the device, then returns the memory to the system, except for pages
  /// that it shares with live blocks.
  virtual void DirectFree(Handle handle) = 0;
  /// Returns a device's idle memory to the system, as `devhal::empty_cache` does. Does nothing if
  /// the device was never used.
  virtual void ReleaseAll(Context ctx) = 0;

  /// The mutex that pools hold while they grow or release memory, so do not allocate while you hold
  /// it. `Free` never waits for it. There is one for `kCPU`, and one for all other types.
  std::mutex& GetMutex(Context::DeviceType dev);

  virtual ~Storage() = default;

  /// The process's one `Storage`, which is never destroyed.
  static Storage* Get();
  /// The same object as `Get` gives, as a shared pointer.
  static std::shared_ptr<Storage> _GetSharedRef();  // NOLINT(bugprone-reserved-identifier)
};

}  // namespace mxnet
