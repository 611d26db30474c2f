#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/builtin_op.h"
#include "support/reference_kernel.h"

namespace devhal::test {

using Bytes = std::vector<std::byte>;
using Shape = std::vector<std::int64_t>;

bool same(const Bytes& a, const Bytes& b);
Bytes random_bytes(std::size_t count, std::uint64_t seed);
Bytes elements(DType dtype, const std::vector<Number>& values);
/// Zeros, limits, ties, subnormals, infinities and NaN, as far as the dtype has them.
Bytes special_elements(DType dtype);
/// Floats between 1 and 2 that use all of their digits.
Bytes full_precision_elements(DType dtype, std::int64_t count, std::uint64_t seed);

/// Whether kernel.h allows an elementwise op on a dtype.
bool is_defined(detail::Op op, DType dtype);

/// A kernel without addresses, and its inputs.
struct Case {
  detail::BuiltinOp kernel;
  std::array<Bytes, 2> in;
  int in_place = -1;  ///< The input that is also the output.
  int ulps = 0;       ///< How far a float may be from the reference's.

  /// Turns an input of one element into the kernel's immediate.
  Case& with_immediate(int input);

  std::size_t output_bytes() const;
  Bytes expected() const;
  /// The first element that differs, in words, or "".
  std::string difference(const Bytes& actual, const Bytes& wanted) const;
  std::string describe() const;
};

// Inputs are seeded. Those of sums and matmuls give exact totals, whatever the order.

/// `a` and `b` broadcast to `out`, and have its rank.
Case elementwise_case(detail::Op op, DType dtype, const Shape& out, const Shape& a, const Shape& b);
Case cast_case(DType to, DType from, const Shape& out, const Shape& in);
/// An op on each special value, or on each pair of them.
Case special_case(detail::Op op, DType dtype, DType input_dtype);
Case sum_case(DType dtype, DType input_dtype, std::int64_t m, std::int64_t k, std::int64_t n);
/// Bits 0 and 1 of `transposes` are for a and b. The batch shapes have one rank.
Case matmul_case(DType dtype, std::int64_t m, std::int64_t k, std::int64_t n, int transposes = 0,
                 const Shape& batch_a = {}, const Shape& batch_b = {});

/// What `input` can be summed into.
std::vector<DType> sum_dtypes(DType input);

}  // namespace devhal::test
