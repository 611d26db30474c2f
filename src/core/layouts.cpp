#include "core/layouts.h"

namespace devhal::detail {

Layouts layouts_of(const BuiltinOp& kernel) {
  Layouts layouts;
  const auto end_with = [&](std::int64_t rows, std::int64_t columns, bool transposed) {
    layouts.back().shape.push_back(transposed ? columns : rows);
    layouts.back().shape.push_back(transposed ? rows : columns);
  };
  for (int i = 0; i < input_count(kernel.op); ++i) {
    if (i == kernel.immediate_input) continue;
    auto& shape = layouts.emplace_back(Layout{kernel.input_dtype, {}}).shape;
    for (const Axis& axis : kernel.axes) shape.push_back(axis.stride[i] == 0 ? 1 : axis.extent);
    if (kernel.op == Op::sum) shape = {kernel.m, kernel.k, kernel.n};
    if (kernel.op == Op::matmul && i == 0) end_with(kernel.m, kernel.k, kernel.transpose_a);
    if (kernel.op == Op::matmul && i == 1) end_with(kernel.k, kernel.n, kernel.transpose_b);
  }
  auto& shape = layouts.emplace_back(Layout{kernel.dtype, {}}).shape;
  for (const Axis& axis : kernel.axes) shape.push_back(axis.extent);
  if (kernel.op >= Op::sum) end_with(kernel.m, kernel.n, false);
  return layouts;
}

}  // namespace devhal::detail
