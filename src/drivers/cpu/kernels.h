#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/builtin_op.h"
#include "drivers/cpu/compute_pool.h"
#include "drivers/cpu/simd/loops.h"

// Kernels cut an op into chunks for a team, and leave the arithmetic to a table of inner loops.

namespace devhal::detail::cpu {

/// Whether one core takes about 10 microseconds or less.
bool is_quick(const BuiltinOp& kernel);
constexpr bool is_quick_copy(std::size_t bytes) { return bytes <= std::size_t{128} << 10; }

void run_elementwise(const BuiltinOp& kernel, const Loops& loops, Team& team);
void run_cast(std::byte* to, DType to_dtype, const std::byte* from, DType from_dtype,
              std::int64_t count, const Loops& loops, Team& team);
void run_sum(const BuiltinOp& kernel, const Loops& loops, Team& team);
void run_matmul(const BuiltinOp& kernel, const Loops& loops, Team& team);
void run_copy(std::byte* to, const std::byte* from, std::size_t bytes, Team& team);

inline void run_kernel(const BuiltinOp& kernel, const Loops& loops, Team& team) {
  if (kernel.op == Op::sum) return run_sum(kernel, loops, team);
  if (kernel.op == Op::matmul) return run_matmul(kernel, loops, team);
  run_elementwise(kernel, loops, team);
}

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }
constexpr std::int64_t width_of(DType dtype) { return static_cast<std::int64_t>(itemsize(dtype)); }
constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

/// Calls `action` with an element's width as a constant.
template <class Action>
void with_width(std::int64_t width, const Action& action) {
  switch (width) {
    case 1: return action(std::integral_constant<std::size_t, 1>{});
    case 2: return action(std::integral_constant<std::size_t, 2>{});
    case 4: return action(std::integral_constant<std::size_t, 4>{});
    default: return action(std::integral_constant<std::size_t, 8>{});
  }
}

/// What a sum of `input` accumulates in.
constexpr DType total_dtype(DType input) {
  if (!is_floating(input)) return DType::int64;
  return is_half(input) ? DType::float32 : input;
}

/// What a chunk of memory-bound work reads or writes: some tens of microseconds' worth.
inline constexpr std::int64_t kChunkBytes = 128 << 10;

}  // namespace devhal::detail::cpu
