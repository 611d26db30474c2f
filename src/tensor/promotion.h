#pragma once

#include <array>
#include <cstddef>

#include "core/builtin_op.h"
#include "devhal/tensor.h"

// NumPy 2's rules for dtypes, with bfloat16 treated as float16 is.

namespace devhal::detail {

/// Both give a storage dtype if an operand has one, for `require_arithmetic` to refuse.
DType promote(DType a, DType b);
/// A number keeps the tensor's dtype unless it is of a higher kind.
DType promote(DType tensor, const Scalar& number);

/// `result_type` for a dtype that is not floating.
DType other_result_type(Op op, DType promoted);
/// The dtype in which an elementwise op computes. Throws TypeError if it has none.
inline DType result_type(Op op, DType promoted) {
  return is_floating(promoted) ? promoted : other_result_type(op, promoted);
}
/// NumPy's "same_kind" rule, which in-place ops follow.
bool can_store(DType result, DType target);

[[noreturn]] void refuse_arithmetic(const char* op, DType dtype);
/// Throws TypeError, with the remedy, for a storage dtype.
inline void require_arithmetic(const char* op, DType dtype) {
  if (!has_arithmetic(dtype)) refuse_arithmetic(op, dtype);
}
/// Throws TypeError, with the remedy, if the dtypes differ and one has no casts.
void require_cast(const char* op, DType to, DType from);

/// One element of a dtype that has casts. Throws OverflowError if an integer dtype cannot hold the
/// number.
std::array<std::byte, 8> encode(const char* op, const Scalar& number, DType dtype);

}  // namespace devhal::detail
