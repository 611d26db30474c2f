#pragma once

#include <array>
#include <span>

#include "core/builtin_op.h"

namespace devhal::detail::opencl {

/// How far into its buffer an operand starts, in elements.
inline std::int64_t position(Address address, DType dtype) {
  return static_cast<std::int64_t>(address.offset / itemsize(dtype));
}

/// The elements from an input's first to its last.
inline std::int64_t input_span(const BuiltinOp& kernel, int input) {
  std::int64_t span = 1;
  if (kernel.op == Op::sum) span = kernel.m * kernel.k * kernel.n;
  if (kernel.op == Op::matmul) span = kernel.k * (input == 0 ? kernel.m : kernel.n);
  for (const Axis& axis : kernel.axes) span += (axis.extent - 1) * axis.stride[input];
  return span;
}

inline std::int64_t output_span(const BuiltinOp& kernel) {
  return kernel.steps() * (kernel.op >= Op::sum ? kernel.m * kernel.n : 1);
}

/// Calls `visit(step, inputs)` for each step of some axes, with the positions of the two inputs.
template <class Visit>
void for_each_step(const BuiltinOp& kernel, std::span<const Axis> axes, Visit visit) {
  std::int64_t steps = 1;
  for (const Axis& axis : axes) steps *= axis.extent;
  for (std::int64_t step = 0; step < steps; ++step) {
    std::array inputs = {position(kernel.in[0], kernel.input_dtype),
                         position(kernel.in[1], kernel.input_dtype)};
    std::int64_t rest = step;
    for (std::size_t i = axes.size(); i-- > 0; rest /= axes[i].extent) {
      for (const int input : {0, 1}) inputs[input] += rest % axes[i].extent * axes[i].stride[input];
    }
    visit(step, inputs);
  }
}

}  // namespace devhal::detail::opencl
