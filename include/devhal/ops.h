#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "devhal/export.h"
#include "devhal/tensor.h"

namespace devhal {

/// An argument that is a tensor or a number. It refers to the tensor, so do not keep one.
class Operand {
 public:
  /// Converts implicitly from a tensor or a number.
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar scalar) : scalar_(scalar) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : scalar_(number) {}

  /// The tensor, or null for a number.
  const Tensor* tensor() const { return tensor_; }
  /// The number, if `tensor()` is null.
  const Scalar& scalar() const { return scalar_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar scalar_ = false;
};

/// Each op is queued on the current stream of its operands' device, with NumPy 2's broadcasting
/// and promotion. Mixed devices and shapes that do not fit throw ValueError. A storage dtype throws
/// TypeError, except in a cast of an integer.
namespace ops {

/// `a + b`, with broadcasting.
DEVHAL_API Tensor add(Operand a, Operand b);
/// `a - b`, with broadcasting.
DEVHAL_API Tensor sub(Operand a, Operand b);
/// `a * b`, element by element, with broadcasting.
DEVHAL_API Tensor mul(Operand a, Operand b);
/// True division: integers give float64.
DEVHAL_API Tensor div(Operand a, Operand b);
/// The larger of each pair. A NaN wins.
DEVHAL_API Tensor maximum(Operand a, Operand b);

/// The negated values.
DEVHAL_API Tensor neg(const Tensor& x);
/// The absolute values.
DEVHAL_API Tensor abs(const Tensor& x);
/// e to the power of each value.
DEVHAL_API Tensor exp(const Tensor& x);
/// `maximum(x, 0)`, in the dtype of `x`.
DEVHAL_API Tensor relu(const Tensor& x);
/// A copy of the values in `dtype`; always a new tensor.
///
/// A float that an integer dtype cannot hold is clamped to that dtype's range or, for 8 and 16
/// bits, clamped to int32 and then wrapped. NaN gives 0. A bool whose byte is not 0 counts as 1.
DEVHAL_API Tensor cast(const Tensor& x, DType dtype);

/// Sums over some axes, or over all. Integers and `bool_` give int64.
DEVHAL_API Tensor sum(const Tensor& x, const std::optional<Shape>& axes = {},
                      bool keepdims = false);
/// Sums over one axis.
DEVHAL_INLINE Tensor sum(const Tensor& x, int axis, bool keepdims = false) {
  return sum(x, Shape{axis}, keepdims);
}

/// NumPy's matmul. A transpose swaps an operand's last two axes.
///
/// float32 times float16 or bfloat16 makes no whole copy of the narrower operand: the CPU converts
/// as it reads, and other devices convert 16 MiB at a time unless that operand is a batch of
/// matrices.
DEVHAL_API Tensor matmul(const Tensor& a, const Tensor& b, bool transpose_a = false,
                         bool transpose_b = false);

/// `add`, writing into `out`. For every such op, `out` has the result's shape and device, and may
/// overlap the operands. The result is converted to the dtype of `out`, unless that is of a lower
/// kind (a float into an integer tensor), which throws TypeError.
DEVHAL_API void add_out(const Tensor& out, Operand a, Operand b);
/// `sub`, writing into `out` as `add_out` does.
DEVHAL_API void sub_out(const Tensor& out, Operand a, Operand b);
/// `mul`, writing into `out` as `add_out` does.
DEVHAL_API void mul_out(const Tensor& out, Operand a, Operand b);
/// `div`, writing into `out` as `add_out` does.
DEVHAL_API void div_out(const Tensor& out, Operand a, Operand b);
/// `maximum`, writing into `out` as `add_out` does.
DEVHAL_API void maximum_out(const Tensor& out, Operand a, Operand b);
/// `neg`, writing into `out` as `add_out` does.
DEVHAL_API void neg_out(const Tensor& out, const Tensor& x);
/// `abs`, writing into `out` as `add_out` does.
DEVHAL_API void abs_out(const Tensor& out, const Tensor& x);
/// `exp`, writing into `out` as `add_out` does.
DEVHAL_API void exp_out(const Tensor& out, const Tensor& x);
/// `relu`, writing into `out` as `add_out` does.
DEVHAL_API void relu_out(const Tensor& out, const Tensor& x);
/// Casts to the dtype of `out`, whatever its kind.
DEVHAL_API void cast_out(const Tensor& out, const Tensor& x);
/// `sum`, writing into `out` as `add_out` does.
DEVHAL_API void sum_out(const Tensor& out, const Tensor& x, const std::optional<Shape>& axes = {},
                        bool keepdims = false);
/// `matmul`, writing into `out` as `add_out` does.
DEVHAL_API void matmul_out(const Tensor& out, const Tensor& a, const Tensor& b,
                           bool transpose_a = false, bool transpose_b = false);

}  // namespace ops

DEVHAL_INLINE Tensor operator+(Operand a, Operand b) { return ops::add(a, b); }
DEVHAL_INLINE Tensor operator-(Operand a, Operand b) { return ops::sub(a, b); }
DEVHAL_INLINE Tensor operator*(Operand a, Operand b) { return ops::mul(a, b); }
DEVHAL_INLINE Tensor operator/(Operand a, Operand b) { return ops::div(a, b); }
DEVHAL_INLINE Tensor operator-(const Tensor& x) { return ops::neg(x); }

/// In place. A result that would change kind (a float into an integer tensor) throws TypeError.
DEVHAL_API void operator+=(const Tensor& a, Operand b);
DEVHAL_API void operator-=(const Tensor& a, Operand b);
DEVHAL_API void operator*=(const Tensor& a, Operand b);
DEVHAL_API void operator/=(const Tensor& a, Operand b);

}  // namespace devhal
