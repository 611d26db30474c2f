#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/address.h"
#include "devhal/detail/small_vector.h"
#include "devhal/dtype.h"

namespace devhal::detail {

/// The built-in ops. Results are NumPy's, and these hold on every driver:
///
/// - Integers wrap. On `bool_`, add and maximum are "or", mul is "and", abs and relu copy, and
///   matmul is "any of the ands".
/// - float16 and bfloat16 compute and accumulate in float32, and round once, to nearest even.
/// - maximum and relu pass a NaN on. Of two zeros, maximum gives the second, and relu +0.
/// - A cast to `bool_` is `x != 0`. A float cast to an integer is truncated and clamped to that
///   integer's range or, for 8 and 16 bits, clamped to int32 and then wrapped; NaN gives 0. A cast
///   to float16 or bfloat16 rounds once, even from float64.
/// - A `bool_` input counts as 1 if its byte is not 0. A copy of one may keep the byte.
/// - Only cast sees the integer storage dtypes, and no op sees the other storage dtypes.
enum class Op : std::uint8_t {
  // One input.
  cast,  ///< Any two dtypes, equal ones too. Also broadcasts, and fills from an immediate.
  neg,   ///< Not `bool_`.
  abs,
  exp,  ///< Floats only.
  relu,
  // Two inputs.
  add,
  sub,  ///< Not `bool_`.
  mul,
  div,  ///< Floats only.
  maximum,
  /// in[0] is (m, k, n) and out is (m, n). Integers and `bool_` sum into int64; float32 and
  /// float64 into themselves; float16 and bfloat16 into themselves or float32. The error of a
  /// float sum must not grow with k as a running total's does.
  sum,
  /// in[0] is (m, k), or (k, m) if transposed; in[1] is (k, n), or (n, k); out is (m, n).
  matmul,
};

/// The dtypes that a driver sees are the first so many.
inline constexpr std::size_t kDriverDTypes = static_cast<std::size_t>(DType::uint64) + 1;

constexpr const char* name(Op op) {
  constexpr std::array kNames = {"cast", "neg", "abs", "exp",     "relu", "add",
                                 "sub",  "mul", "div", "maximum", "sum",  "matmul"};
  return kNames[static_cast<std::size_t>(op)];
}

constexpr int input_count(Op op) { return op <= Op::relu || op == Op::sum ? 1 : 2; }

/// One loop over the output, and how far each input moves per step, in elements.
struct Axis {
  std::int64_t extent;
  std::array<std::int64_t, 2> stride;
};

/// One built-in op, checked and ready to run.
///
/// The output is C-contiguous and not empty, and k is not 0. Addresses are aligned to their
/// element and no further. An elementwise output may be exactly an input of the same element
/// size that is not broadcast; otherwise outputs overlap no input.
struct BuiltinOp {
  /// At most this many axes: each has an extent of 2 or more, so memory runs out first.
  static constexpr std::size_t kMostAxes = 48;

  Op op = Op::cast;
  DType dtype = DType::float32;  ///< Of the output.
  DType input_dtype =
      DType::float32;  ///< Differs from `dtype` only in cast, sum and a mixed matmul.
  bool transpose_a = false;
  bool transpose_b = false;
  /// Elementwise: the input (0 or 1) that is `immediate` rather than memory, or -1.
  /// Its strides are 0.
  std::int8_t immediate_input = -1;
  /// In a mixed matmul, the one input (0 or 1) that has `input_dtype`, a half; the other input and
  /// the output are float32. Otherwise -1. Only a backend that `mixes_halves` sees one.
  std::int8_t half_input = -1;
  /// A float32 matmul may round its inputs to as few as 10 bits of fraction, if that is faster.
  bool may_round_inputs = false;
  alignas(8) std::array<std::byte, 8> immediate{};  ///< One element of `input_dtype`.

  Address out;
  std::array<Address, 2> in;

  /// Outermost first, with neighbours merged where the strides allow.
  /// Elementwise: at least one axis, and the last one's strides are 0 or 1.
  /// matmul: the batch axes, if any. sum: none.
  SmallVector<Axis, 2> axes;
  std::int64_t m = 1, n = 1, k = 1;  ///< For sum and matmul.

  DType dtype_of_input(int input) const { return half_input == 1 - input ? dtype : input_dtype; }

  /// The product of the extents of `axes`.
  std::int64_t steps() const {
    std::int64_t product = 1;
    for (const Axis& axis : axes) product *= axis.extent;
    return product;
  }
};

}  // namespace devhal::detail
