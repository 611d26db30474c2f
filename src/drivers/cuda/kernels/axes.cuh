#pragma once

#include "arguments.h"

namespace devhal::detail::cuda::kernels {

struct Offsets {
  Index of[2];
};

/// Where each input is at one step of the loops.
__device__ __forceinline__ Offsets locate(const Axes& axes, Index step) {
  Offsets offsets{};
#pragma unroll 1
  for (int axis = axes.rank - 1; axis > 0; --axis) {
    const Index outer = step / axes.extent[axis];
    const Index inner = step - outer * axes.extent[axis];
    offsets.of[0] += inner * axes.stride[0][axis];
    offsets.of[1] += inner * axes.stride[1][axis];
    step = outer;
  }
  offsets.of[0] += step * axes.stride[0][0];
  offsets.of[1] += step * axes.stride[1][0];
  return offsets;
}

}  // namespace devhal::detail::cuda::kernels
