#pragma once

#include "axes.cuh"
#include "numbers.cuh"

// The product of integer and boolean matrices, which cuBLAS does not offer.

namespace devhal::detail::cuda::kernels {

/// An element of an input that is (rows, columns) once any transposition is undone; 0 outside.
template <Type T>
__device__ __forceinline__ Computed<T> entry(const MatmulArguments& a, int input, Index offset,
                                             Index row, Index column) {
  const Index rows = input == 0 ? a.m : a.k;
  const Index columns = input == 0 ? a.k : a.n;
  if (row >= rows || column >= columns) return 0;
  offset += a.transpose[input] ? column * rows + row : row * columns + column;
  return static_cast<Computed<T>>(value_of<T>(pack_at<T>(a.in[input], offset).element[0]));
}

template <Op, Type T, Type>
__device__ __forceinline__ void run(const MatmulArguments& a) {
  static_assert(kTile * kTile == kThreads && !kIsFloat<T>);
  __shared__ Computed<T> left[kTile][kTile];
  __shared__ Computed<T> right[kTile][kTile];

  const int x = threadIdx.x % kTile;
  const int y = threadIdx.x / kTile;
  const Index across = (a.n + kTile - 1) / kTile;
  const Index down = (a.m + kTile - 1) / kTile;
  for (Index tile = blockIdx.x; tile < a.tiles; tile += gridDim.x) {
    const Index batch = tile / across / down;
    const Index row = tile / across % down * kTile + y;
    const Index column = tile % across * kTile + x;
    const Offsets offsets = locate(a.batch, batch);
    Computed<T> total = 0;
    for (Index depth = 0; depth < a.k; depth += kTile) {
      left[y][x] = entry<T>(a, 0, offsets.of[0], row, depth + x);
      right[y][x] = entry<T>(a, 1, offsets.of[1], depth + y, column);
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kTile; ++i) total += left[y][i] * right[i][x];
      if constexpr (T == Type::boolean) total = total != 0;
      __syncthreads();
    }
    if (row < a.m && column < a.n) {
      pack_at<T>(a.out, (batch * a.m + row) * a.n + column) = {{to_stored<T>(total)}};
    }
  }
}

}  // namespace devhal::detail::cuda::kernels
