#pragma once

#include "elementwise.cuh"
#include "matmul.cuh"
#include "sum.cuh"

namespace devhal::detail::cuda::kernels {

template <Op>
struct ArgumentsOf {
  using type = ElementwiseArguments;
};
template <>
struct ArgumentsOf<Op::sum> {
  using type = SumArguments;
};
template <>
struct ArgumentsOf<Op::matmul> {
  using type = MatmulArguments;
};

/// The blocks that must fit a multiprocessor, or 0 to let the compiler choose. Left to choose, it
/// saves registers in a sum by using two loads before it issues the next two.
template <Op kOp>
inline constexpr int kLeastBlocks = kOp == Op::sum ? 4 : 0;

}  // namespace devhal::detail::cuda::kernels

// Arguments that are indexed at run time would otherwise be copied for each thread.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
#define DEVHAL_IN_PLACE __grid_constant__
#else
#define DEVHAL_IN_PLACE
#endif

/// Defines the kernel devhal_OP_OUT_IN.
#define DEVHAL_KERNEL(op, out, in)                                                       \
  namespace devhal::detail::cuda::kernels {                                              \
  extern "C" __global__ void __launch_bounds__(kThreads, kLeastBlocks<Op::op>)           \
      devhal_##op##_##out##_##in(const DEVHAL_IN_PLACE ArgumentsOf<Op::op>::type args) { \
    run<Op::op, Type::out, Type::in>(args);                                              \
  }                                                                                      \
  }
