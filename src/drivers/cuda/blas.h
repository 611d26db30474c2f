#pragma once

#include <array>
#include <atomic>

#include "core/builtin_op.h"
#include "drivers/cuda/api/cublas.h"
#include "drivers/cuda/memory.h"
#include "drivers/cuda/spares.h"

namespace devhal::detail::cuda {

/// Products of float matrices, by cuBLAS. Any thread may call: each call has a handle to itself.
class Blas {
 public:
  explicit Blas(const Context& context) : context_(context) {}
  ~Blas();

  static bool handles(const BuiltinOp& kernel) {
    return kernel.op == Op::matmul && is_floating(kernel.dtype);
  }
  /// Whether cuBLAS has loaded itself and its kernels for this dtype.
  bool warm(DType dtype) const { return warm_[static_cast<std::size_t>(dtype)]; }
  /// What NVIDIA recommends for each stream.
  std::size_t workspace_bytes() const { return (context_.capability() >= 90 ? 32U : 4U) << 20U; }

  void multiply(cu::Stream stream, Scratch& workspace, const BuiltinOp& kernel);

 private:
  struct Session {
    cublas::Handle handle = nullptr;
    cu::Stream stream = nullptr;
    std::uintptr_t workspace = 0;
  };

  Session take_session();

  const Context& context_;
  Spares<Session> sessions_;
  std::array<std::atomic<bool>, kDTypes.size()> warm_{};
};

}  // namespace devhal::detail::cuda
