#include <algorithm>

#include "drivers/cpu/kernels.h"

namespace devhal::detail::cpu {
namespace {

// Costs are in picoseconds, for one AVX2 core with its data in cache.
constexpr std::int64_t kQuick = 10'000'000;

std::int64_t element_cost(const BuiltinOp& kernel) {
  const std::int64_t width = std::max(width_of(kernel.dtype), width_of(kernel.input_dtype));
  if (kernel.op == Op::exp) return width == 8 ? 2000 : 700;
  if (kernel.dtype != kernel.input_dtype) return width == 8 ? 1500 : 500;
  if (kernel.axes.size() > 1 && kernel.axes.back().extent < 32) return 1500;
  return is_half(kernel.dtype) ? 400 : 60 * width;
}

std::int64_t multiply_add_cost(DType dtype) {
  if (dtype == DType::int64) return 400;
  if (dtype == DType::float64) return 50;
  return is_floating(dtype) ? 25 : 80;
}

}  // namespace

bool is_quick(const BuiltinOp& kernel) {
  const std::int64_t steps = kernel.steps();
  if (kernel.op < Op::sum) {
    return steps <= 4096 || (steps < kQuick && steps * element_cost(kernel) <= kQuick);
  }
  const auto m = static_cast<double>(kernel.m);
  const auto n = static_cast<double>(kernel.n);
  const auto k = static_cast<double>(kernel.k);
  if (kernel.op == Op::sum) {
    const double per_element = kernel.dtype == DType::float32 ? 150 : 300;
    return m * (n * k * per_element + 4000) <= kQuick;
  }
  const auto per_product = static_cast<double>(multiply_add_cost(kernel.dtype));
  const double one = m * k * std::max(n, 8.0) * per_product + (m * k + k * n + m * n) * 200;
  return static_cast<double>(steps) * (one + 50'000) <= kQuick;
}

}  // namespace devhal::detail::cpu
