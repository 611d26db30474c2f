#pragma once

#include "devhal/device.h"
#include "drivers/common/calls.h"
#include "drivers/cuda/api/driver.h"

namespace devhal::detail::cuda {

/// Initializes CUDA, but creates no context.
DeviceProperties describe_gpu(int id);

/// A reference to a device's primary context, which PyTorch, CuPy and CUDA's runtime share.
class Context {
 public:
  explicit Context(int id);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  int id() const { return id_; }
  cu::Device device() const { return device_; }
  cu::Context handle() const { return handle_; }
  const DeviceProperties& properties() const { return properties_; }
  /// 86 for compute capability 8.6.
  int capability() const { return 10 * properties_.major + properties_.minor; }
  int attribute(cu::Attribute which) const;
  /// For memory of this device that network cards can reach too, where that is supported.
  cu::AllocationProperties allocation_properties() const;

 private:
  int id_;
  DeviceProperties properties_;
  cu::Device device_;
  cu::Context handle_ = nullptr;
};

/// Makes a context current, and puts back what the thread had.
class Current {
 public:
  explicit Current(const Context& context);
  ~Current();

  const cu::Api* operator->() const { return &api_; }
  /// Leaves the context current.
  void keep() { pushed_ = false; }

 protected:
  Call call_;
  const cu::Api& api_;
  bool pushed_ = false;
};

/// The same, for allocating, loading and polling. While any thread captures a graph, CUDA bans
/// those on all others, and ruins the capture, unless they declare that they are no part of it.
class CurrentBesideCapture : public Current {
 public:
  explicit CurrentBesideCapture(const Context& context);
  ~CurrentBesideCapture();

 private:
  cu::CaptureMode mode_ = cu::CaptureMode::relaxed;
};

/// Runs `step(api)` to give something back.
template <class Step>
void clean_up(const Context& context, Step step) noexcept {
  ignoring_errors([&] {
    const CurrentBesideCapture cuda(context);
    step(cu::api());
  });
}

}  // namespace devhal::detail::cuda
