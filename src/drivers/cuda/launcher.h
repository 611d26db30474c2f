#pragma once

#include "core/builtin_op.h"
#include "drivers/cuda/memory.h"
#include "drivers/cuda/modules.h"

namespace devhal::detail::cuda {

/// Chooses the grid and the arguments of our own kernels, for one stream at a time.
class Launcher {
 public:
  Launcher(const Context& context, Modules& modules, DeviceMemory& memory);

  /// The context is current.
  void launch(cu::Stream stream, const BuiltinOp& kernel);

 private:
  struct Grid {
    std::int64_t x;
    std::int64_t y = 1;
  };

  void launch_in_parts(cu::Stream stream, const BuiltinOp& kernel);
  void elementwise(cu::Stream stream, const BuiltinOp& kernel);
  void sum(cu::Stream stream, const BuiltinOp& kernel);
  void matmul(cu::Stream stream, const BuiltinOp& kernel);
  void start(cu::Stream stream, const BuiltinOp& kernel, Grid grid, void* arguments);
  /// 0 if there is no memory for it.
  std::uintptr_t sum_scratch(cu::Stream stream);

  Modules& modules_;
  std::int64_t multiprocessors_;
  Scratch scratch_;
  bool scratch_cleared_ = false;
};

}  // namespace devhal::detail::cuda
