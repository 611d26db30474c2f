#include "core/layouts.h"

namespace devhal::detail {

Layouts PackedLayouts::unpack() const {
  Layouts layouts;
  for (const std::int64_t* word = words_.begin(); word != words_.end();) {
    const std::int64_t* const end = word + 1 + (*word >> 8);
    layouts.push_back({static_cast<DType>(*word & 0xff), {word + 1, end}});
    word = end;
  }
  return layouts;
}

Layouts layouts_of(const BuiltinOp& builtin) {
  Layouts layouts;
  const auto end_with = [&](std::int64_t rows, std::int64_t columns, bool transposed) {
    layouts.back().shape.push_back(transposed ? columns : rows);
    layouts.back().shape.push_back(transposed ? rows : columns);
  };
  for (int i = 0; i < input_count(builtin.op); ++i) {
    if (i == builtin.immediate_input) continue;
    auto& shape = layouts.emplace_back(Layout{builtin.dtype_of_input(i), {}}).shape;
    for (const Axis& axis : builtin.axes) shape.push_back(axis.stride[i] == 0 ? 1 : axis.extent);
    if (builtin.op == Op::sum) shape = {builtin.m, builtin.k, builtin.n};
    if (builtin.op == Op::matmul && i == 0) end_with(builtin.m, builtin.k, builtin.transpose_a);
    if (builtin.op == Op::matmul && i == 1) end_with(builtin.k, builtin.n, builtin.transpose_b);
  }
  auto& shape = layouts.emplace_back(Layout{builtin.dtype, {}}).shape;
  for (const Axis& axis : builtin.axes) shape.push_back(axis.extent);
  if (builtin.op >= Op::sum) end_with(builtin.m, builtin.n, false);
  return layouts;
}

}  // namespace devhal::detail
