#pragma once

#include "numbers.cuh"

namespace devhal::detail::cuda::kernels {

/// A running total that, for floats, carries its rounding error into the next term (Kahan).
template <Type T>
struct Total {
  Computed<T> value = 0;
  Computed<T> excess = 0;

  __device__ __forceinline__ void add(Computed<T> term) {
    if constexpr (kIsFloat<T>) {
      term -= excess;
      const Computed<T> next = value + term;
      excess = (next - value) - term;
      if (excess - excess != 0) excess = 0;  // An infinite total must not become NaN.
      value = next;
    } else {
      value += term;
    }
  }
};

template <Type Out, Type In, int N>
__device__ __forceinline__ Computed<Out> sum_of(const Words<In, N> words) {
  const auto pack = same_bits<Pack<In, N>>(words);
  Computed<Out> terms = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) terms += static_cast<Computed<Out>>(value_of<In>(pack.element[i]));
  return terms;
}

/// Adds `count` packs of N elements that lie `stride` bytes apart. A batch of loads is issued
/// before any is used: memory reaches its bandwidth only with several in flight for each thread.
template <Type Out, Type In, int N>
__device__ __forceinline__ void add_packs(Total<Out>& total, const char* address, Index stride,
                                          Index count) {
  constexpr int kBatch = 4;
#pragma unroll 1
  for (; count >= kBatch; count -= kBatch, address += kBatch * stride) {
    Words<In, N> batch[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) batch[i] = at<Words<In, N>>(address + i * stride);
    total.add((sum_of<Out, In, N>(batch[0]) + sum_of<Out, In, N>(batch[1])) +
              (sum_of<Out, In, N>(batch[2]) + sum_of<Out, In, N>(batch[3])));
  }
#pragma unroll 1
  for (; count > 0; --count, address += stride)
    total.add(sum_of<Out, In, N>(at<Words<In, N>>(address)));
}

/// One thread's share of the terms of one output.
template <Type Out, Type In>
__device__ __forceinline__ Computed<Out> sum_share(const SumArguments& a, Index output, int lane) {
  constexpr Index kBytes = sizeof(Stored<In>);
  constexpr int kWidth = kPackBytes / kBytes;
  const char* row = a.in + (output / a.n * a.k * a.n + output % a.n) * kBytes;
  const Index first = Index{blockIdx.y} * a.lanes + lane;
  const Index step = Index{gridDim.y} * a.lanes;
  const Index packed = a.packs * kWidth;
  Total<Out> total;
  add_packs<Out, In, kWidth>(total, row + first * kPackBytes, step * kPackBytes,
                             (a.packs - first + step - 1) / step);
  add_packs<Out, In, 1>(total, row + (packed + first) * a.n * kBytes, step * a.n * kBytes,
                        (a.k - packed - first + step - 1) / step);
  return total.value;
}

template <Op, Type Out, Type In>
__device__ __forceinline__ void run(const SumArguments& a) {
  __shared__ Computed<Out> shares[kThreads];
  __shared__ bool last_to_arrive;

  // Neighbouring threads read neighbouring addresses.
  const int thread = threadIdx.x;
  const int width = kThreads / a.lanes;
  const int lane = a.n == 1 ? thread % a.lanes : thread / width;
  const int slot = a.n == 1 ? thread / a.lanes : thread % width;
  const int next_lane = a.n == 1 ? 1 : width;
  const unsigned splits = gridDim.y;

  for (Index tile = blockIdx.x; tile * width < a.outputs; tile += gridDim.x) {
    const Index output = tile * width + slot;
    const bool active = output < a.outputs;
    Computed<Out> share = 0;
    if (active) share = sum_share<Out, In>(a, output, lane);

    // The last of an output's blocks goes round again, over their results in a fixed order.
    for (bool complete = splits == 1;; complete = true) {
      shares[thread] = share;
      __syncthreads();
      for (int half = a.lanes / 2; half > 0; half /= 2) {
        if (lane < half) shares[thread] += shares[thread + half * next_lane];
        __syncthreads();
      }
      if (complete) {
        if (active && lane == 0) pack_at<Out>(a.out, output) = {{to_stored<Out>(shares[thread])}};
        break;
      }
      const char* partials = a.partials + output * splits * 8;
      if (active && lane == 0) {
        at<volatile Computed<Out>>(partials + blockIdx.y * 8) = shares[thread];
      }
      __threadfence();
      __syncthreads();
      if (thread == 0) {
        last_to_arrive = atomicInc(&at<unsigned>(a.arrivals + tile * 4), splits - 1) == splits - 1;
        __threadfence();
      }
      __syncthreads();
      if (!last_to_arrive) break;
      Total<Out> total;
      for (unsigned split = lane; active && split < splits; split += a.lanes) {
        total.add(at<volatile Computed<Out>>(partials + split * 8));
      }
      share = total.value;
    }
  }
}

}  // namespace devhal::detail::cuda::kernels
