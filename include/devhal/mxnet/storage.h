#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "devhal/export.h"
#include "devhal/mxnet/base.h"

namespace mxnet {

/// MXNet's storage manager, on devhal's pools. Any thread may call, at any time up to the end of
/// the process. Errors are devhal's, which derive from std::runtime_error as MXNet's do.
class DEVHAL_API Storage {
 public:
  struct Handle {
    void* dptr{nullptr};
    size_t size{0};  ///< As requested.
    Context ctx;
    int shared_pid{-1};
    int shared_id{-1};
  };

  Handle Alloc(size_t size, Context ctx) {
    Handle handle;
    handle.size = size;
    handle.ctx = ctx;
    Alloc(&handle);
    return handle;
  }
  /// Sets `dptr` from `size` and `ctx`; to null if the size is 0. No queued work uses the memory.
  /// On `CPUShared` it also sets the two `shared_` numbers or, if they are set, attaches to the
  /// memory that they name.
  virtual void Alloc(Handle* handle) = 0;
  /// Waits for the declared uses of shared memory, then keeps it for one attaching `Alloc`.
  virtual void SharedIncrementRefCount(Handle handle) = 0;

  /// Does not wait. The memory is not reused before the work queued so far has completed, on the
  /// stream that was current at `Alloc` and on the one that is current now. A null `dptr` is
  /// ignored; any other that is not live throws devhal::ValueError.
  virtual void Free(Handle handle) = 0;
  /// Waits for the device, then returns the memory to the system, except for pages that it shares
  /// with live blocks.
  virtual void DirectFree(Handle handle) = 0;
  /// Returns a device's idle memory to the system.
  virtual void ReleaseAll(Context ctx) = 0;

  /// Pools hold this while they grow or release. There is one for kCPU, and one for the rest.
  std::mutex& GetMutex(Context::DeviceType dev);

  virtual ~Storage() = default;

  static Storage* Get();
  static std::shared_ptr<Storage> _GetSharedRef();  // NOLINT(bugprone-reserved-identifier)
};

}  // namespace mxnet
