#include "standins/ascend/guarantees.h"

#include <cmath>

#include "support/reference_kernel.h"

namespace standin::ascend {
namespace {

using devhal::DType;
using devhal::detail::BuiltinOp;
using devhal::detail::Op;
using devhal::test::Number;
using devhal::test::read_element;
using devhal::test::write_element;

/// The limits that the manual of aclnnCast states.
bool within_stated_limits(DType to, DType from, Number x, bool on_310p) {
  using enum DType;
  if (from == int32 && to == int8) return x > -2048 && x < 1920;
  if (from == float64 && to == uint8) return x >= 0;
  if (!on_310p) return true;
  if (from == float32 && (to == int64 || to == uint8)) return x > -0x1p31L && x < 2147483583;
  return from != int64 || to != float32 || (x > -0x1p31L && x < 2147483647);
}

/// Beyond its stated limits, the manual says only that NaN becomes the integer 0.
bool cast_is_guaranteed(DType to, DType from, Number x, Number result, bool on_310p) {
  if (to == DType::bool_) return x == result;
  if (std::isnan(x)) return true;
  if (!within_stated_limits(to, from, x, on_310p)) return false;
  if (!is_floating(to)) return std::trunc(x) == result;
  // A cast to 16 bits may go through float32, which matters if that rounds too.
  return itemsize(to) != 2 || static_cast<float>(x) == x;
}

/// No manual says what an integer overflow gives, or what maximum and relu make of a NaN.
bool is_guaranteed(const BuiltinOp& kernel, std::int64_t index, Number result, bool on_310p) {
  const auto in = [&](int which, std::int64_t at) {
    return read_element(kernel.in[which].pointer(), kernel.input_dtype, at);
  };
  if (kernel.op == Op::cast) {
    return cast_is_guaranteed(kernel.dtype, kernel.input_dtype, in(0, index), result, on_310p);
  }
  if (kernel.op == Op::maximum || kernel.op == Op::relu) return !std::isnan(result);
  switch (kernel.op) {
    case Op::neg: return result == -in(0, index);
    case Op::abs: return result == std::fabs(in(0, index));
    case Op::add: return result == in(0, index) + in(1, index);
    case Op::sub: return result == in(0, index) - in(1, index);
    case Op::mul: return result == in(0, index) * in(1, index);
    default: break;
  }
  Number total = 0;
  for (std::int64_t p = 0; p < kernel.k; ++p) {
    total += in(0, (index / kernel.n * kernel.k + p) * kernel.n + index % kernel.n);
  }
  return result == total;
}

}  // namespace

void spoil_unguaranteed(const BuiltinOp& kernel, bool on_310p) {
  const bool arithmetic =
      kernel.op != Op::cast && kernel.op != Op::maximum && kernel.op != Op::relu;
  if (arithmetic && is_floating(kernel.dtype)) return;
  std::byte* out = kernel.out.pointer();
  for (std::int64_t i = 0, size = kernel.steps() * kernel.m * kernel.n; i < size; ++i) {
    const Number result = read_element(out, kernel.dtype, i);
    if (is_guaranteed(kernel, i, result, on_310p)) continue;
    write_element(out, kernel.dtype, i, result == 0 ? 77 : 0);
  }
}

}  // namespace standin::ascend
