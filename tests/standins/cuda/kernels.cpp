// The driver's kernel source, compiled for the host.

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "devhal/detail/half.h"
#include "drivers/cuda/kernels/arguments.h"
#include "standins/cuda/grid.h"
#include "standins/cuda/kernel_list.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static
#define __syncthreads() \
  co_await standin::cuda::Barrier { {}, __LINE__ }
#define __threadfence()
#define __float_as_uint std::bit_cast<unsigned>
#define __uint_as_float std::bit_cast<float>
// NOLINTEND(bugprone-reserved-identifier)
#define threadIdx standin::cuda::running.thread
#define blockIdx standin::cuda::running.block
#define gridDim standin::cuda::running.grid

namespace devhal::detail::cuda::kernels {

template <class T>
T& at(const char* address) {
  static_assert(alignof(T) == sizeof(T));
  return *reinterpret_cast<T*>(
      standin::cuda::translate(reinterpret_cast<std::uintptr_t>(address), sizeof(T)));
}

unsigned atomicInc(unsigned* counter, unsigned limit) {
  return std::exchange(*counter, *counter >= limit ? 0 : *counter + 1);
}

}  // namespace devhal::detail::cuda::kernels

namespace kernels = devhal::detail::cuda::kernels;

template <>
struct std::coroutine_traits<void, const kernels::SumArguments&> : standin::cuda::KernelCoroutine {
};
template <>
struct std::coroutine_traits<void, const kernels::MatmulArguments&>
    : standin::cuda::KernelCoroutine {};

#include "drivers/cuda/kernels/entry.cuh"

namespace standin::cuda {
namespace {

template <kernels::Op kOp, kernels::Type Out, kernels::Type In>
constexpr HostKernel host_kernel() {
  using Arguments = typename kernels::ArgumentsOf<kOp>::type;
  return {[](const void* a) { kernels::run<kOp, Out, In>(*static_cast<const Arguments*>(a)); },
          sizeof(Arguments), kernels::kThreads};
}

#define ROW(op, out, in)           \
  {"devhal_" #op "_" #out "_" #in, \
   host_kernel<kernels::Op::op, kernels::Type::out, kernels::Type::in>()},
constexpr std::pair<std::string_view, HostKernel> kKernels[] = {EVERY_KERNEL(ROW)};

}  // namespace

const HostKernel* find_kernel(std::string_view name) {
  for (const auto& [own_name, kernel] : kKernels) {
    if (own_name == name) return &kernel;
  }
  return nullptr;
}

}  // namespace standin::cuda
