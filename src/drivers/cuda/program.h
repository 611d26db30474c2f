#pragma once

#include <string>

#include "core/kernel.h"
#include "drivers/cuda/context.h"

namespace devhal::detail::cuda {

/// What NVRTC is given for a user's kernel.
std::string program_text(const KernelSource& source);

/// A user's kernel, loaded into one context.
class CudaProgram final : public Program {
 public:
  CudaProgram(const Context& context, const KernelSource& source);
  static const CudaProgram& of(const KernelLaunch& launch) {
    return static_cast<const CudaProgram&>(*launch.program);
  }

  void require_fit(const KernelLaunch& launch) const override;
  /// The context is current.
  void launch(cu::Stream stream, const KernelLaunch& launch) const;

 private:
  std::int64_t per_block() const;

  std::string name_;
  cu::Kernel kernel_ = nullptr;
  GridKind grid_;
};

}  // namespace devhal::detail::cuda
