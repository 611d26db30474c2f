#pragma once

#include "axes.cuh"
#include "numbers.cuh"

namespace devhal::detail::cuda::kernels {

template <Type T, int N>
__device__ __forceinline__ Words<T, N> load_input(const ElementwiseArguments& a, int input,
                                                  Index offset) {
  const char* base = a.in[input];
  if (base != nullptr && a.axes.stride[input][a.axes.rank - 1] != 0) {
    return at<Words<T, N>>(base + offset * Index{sizeof(Stored<T>)});
  }
  auto element = same_bits<Stored<T>>(a.immediate);
  if (base != nullptr) element = pack_at<T>(base, offset).element[0];
  Pack<T, N> repeated;
#pragma unroll
  for (int i = 0; i < N; ++i) repeated.element[i] = element;
  return same_bits<Words<T, N>>(repeated);
}

/// Computes the packs [begin, end) of N elements each.
template <Op kOp, Type Out, Type In, int N>
__device__ __forceinline__ void sweep(const ElementwiseArguments& a, Index begin, Index end) {
  constexpr Index kPerBlock = kThreads * kUnroll;
  constexpr int kInputs = kOp >= Op::add ? 2 : 1;
#pragma unroll 1
  for (Index first = begin + blockIdx.x * kPerBlock + threadIdx.x; first < end;
       first += gridDim.x * kPerBlock) {
    Words<In, N> in[kUnroll][kInputs];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (first + u * kThreads >= end) break;
      const Offsets offsets = locate(a.axes, (first + u * kThreads) * N);
#pragma unroll
      for (int i = 0; i < kInputs; ++i) in[u][i] = load_input<In, N>(a, i, offsets.of[i]);
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (first + u * kThreads >= end) break;
      const auto x = same_bits<Pack<In, N>>(in[u][0]);
      [[maybe_unused]] const auto y = same_bits<Pack<In, N>>(in[u][kInputs - 1]);
      Pack<Out, N> out;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if constexpr (kOp == Op::cast) {
          out.element[i] = convert<Out, In>(x.element[i]);
        } else {
          out.element[i] = compute<kOp, In>(x.element[i], y.element[i]);
        }
      }
      pack_at<Out, N>(a.out, (first + u * kThreads) * N) = out;
    }
  }
}

template <Op kOp, Type Out, Type In>
__device__ __forceinline__ void run(const ElementwiseArguments& a) {
  constexpr int kOutBytes = sizeof(Stored<Out>), kInBytes = sizeof(Stored<In>);
  constexpr int kWidth = kPackBytes / (kOutBytes > kInBytes ? kOutBytes : kInBytes);
  sweep<kOp, Out, In, kWidth>(a, 0, a.packs);
  sweep<kOp, Out, In, 1>(a, a.packs * kWidth, a.count);
}

}  // namespace devhal::detail::cuda::kernels
