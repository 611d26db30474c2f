#pragma once

#include <cstdint>

#include "drivers/opencl/installed.h"

namespace devhal::detail::opencl {

/// A device's context. Each device has its own: in a shared one, a driver may move a whole buffer
/// to whichever device last used any part of it, and our buffers hold many tensors.
class Context {
 public:
  explicit Context(int id);

  int id() const { return id_; }
  const DeviceInfo& device() const { return device_; }
  cl::Context handle() const { return handle_.get(); }
  /// For short commands that depend on nothing. Any thread may use it.
  cl::Queue service_queue() const { return service_queue_.get(); }
  /// An address in the library of the device's driver, for a `SignalGuard`.
  const void* driver_code() const;

  /// An in-order queue that takes times.
  cl::Owned<cl::Queue> create_queue(int priority) const;
  /// Whether a user's number is an object of this context's platform. The loader calls through an
  /// object's first word unchecked.
  bool is_object(std::uintptr_t handle) const;

 private:
  int id_;
  const DeviceInfo& device_;
  cl::Owned<cl::Context> handle_;
  cl::Owned<cl::Queue> service_queue_;
};

}  // namespace devhal::detail::opencl
