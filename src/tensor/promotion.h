#pragma once

#include <array>
#include <cstddef>

#include "core/builtin_op.h"
#include "devhal/tensor.h"

// NumPy 2's rules for dtypes, with bfloat16 treated as float16 is.

namespace devhal::detail {

DType promote(DType a, DType b);
/// A number keeps the tensor's dtype unless it is of a higher kind.
DType promote(DType tensor, const Scalar& number);

/// The dtype in which an elementwise op computes. Throws TypeError if it has none.
DType result_type(Op op, DType promoted);
/// NumPy's "same_kind" rule, which in-place ops follow.
bool can_store(DType result, DType target);

/// One element. Throws OverflowError if an integer dtype cannot hold the number.
std::array<std::byte, 8> encode(const char* op, const Scalar& number, DType dtype);

}  // namespace devhal::detail
