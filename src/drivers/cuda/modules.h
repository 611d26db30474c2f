#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "drivers/cuda/compiler.h"
#include "drivers/cuda/context.h"

namespace devhal::detail::cuda {

/// The kernels that one context has loaded. Any thread may call.
class Modules {
 public:
  explicit Modules(const Context& context) : context_(context) {}
  ~Modules();

  /// Null until `load` has loaded it.
  cu::Kernel find(KernelId id) const { return slots_[index(id)].kernel.load(); }
  /// Slow the first time.
  cu::Kernel load(KernelId id);

 private:
  struct Slot {
    std::mutex loading;
    cu::Module module = nullptr;
    std::atomic<cu::Kernel> kernel{nullptr};
  };

  static constexpr std::size_t kOps = static_cast<std::size_t>(Op::matmul) + 1;
  static std::size_t index(KernelId id) {
    return (static_cast<std::size_t>(id.op) * kDriverDTypes + static_cast<std::size_t>(id.out)) *
               kDriverDTypes +
           static_cast<std::size_t>(id.in);
  }

  const Context& context_;
  std::array<Slot, kOps * kDriverDTypes * kDriverDTypes> slots_;
};

}  // namespace devhal::detail::cuda
