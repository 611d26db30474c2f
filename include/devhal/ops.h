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
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar scalar) : scalar_(scalar) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : scalar_(number) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  const Scalar& scalar() const { return scalar_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar scalar_ = false;
};

/// Each op is queued on the current stream of its operands' device, with NumPy 2's broadcasting
/// and promotion. Mixed devices and shapes that do not fit throw ValueError. A storage dtype throws
/// TypeError, except in a cast of an integer.
namespace ops {

DEVHAL_API Tensor add(Operand a, Operand b);
DEVHAL_API Tensor sub(Operand a, Operand b);
DEVHAL_API Tensor mul(Operand a, Operand b);
/// True division: integers give float64.
DEVHAL_API Tensor div(Operand a, Operand b);
DEVHAL_API Tensor maximum(Operand a, Operand b);

DEVHAL_API Tensor neg(const Tensor& x);
DEVHAL_API Tensor abs(const Tensor& x);
DEVHAL_API Tensor exp(const Tensor& x);
DEVHAL_API Tensor relu(const Tensor& x);
/// Always a new tensor.
DEVHAL_API Tensor cast(const Tensor& x, DType dtype);

/// Sums over some axes, or over all. Integers and `bool_` give int64.
DEVHAL_API Tensor sum(const Tensor& x, const std::optional<Shape>& axes = {},
                      bool keepdims = false);
DEVHAL_INLINE Tensor sum(const Tensor& x, int axis, bool keepdims = false) {
  return sum(x, Shape{axis}, keepdims);
}

/// NumPy's matmul. A transpose swaps an operand's last two axes.
DEVHAL_API Tensor matmul(const Tensor& a, const Tensor& b, bool transpose_a = false,
                         bool transpose_b = false);

/// The same ops, writing into `out`, which may overlap the operands. It has the result's shape
/// and device. A result that would change kind (a float into an integer tensor) throws TypeError.
DEVHAL_API void add_out(const Tensor& out, Operand a, Operand b);
DEVHAL_API void sub_out(const Tensor& out, Operand a, Operand b);
DEVHAL_API void mul_out(const Tensor& out, Operand a, Operand b);
DEVHAL_API void div_out(const Tensor& out, Operand a, Operand b);
DEVHAL_API void maximum_out(const Tensor& out, Operand a, Operand b);
DEVHAL_API void neg_out(const Tensor& out, const Tensor& x);
DEVHAL_API void abs_out(const Tensor& out, const Tensor& x);
DEVHAL_API void exp_out(const Tensor& out, const Tensor& x);
DEVHAL_API void relu_out(const Tensor& out, const Tensor& x);
/// Casts to the dtype of `out`, whatever its kind.
DEVHAL_API void cast_out(const Tensor& out, const Tensor& x);
DEVHAL_API void sum_out(const Tensor& out, const Tensor& x, const std::optional<Shape>& axes = {},
                        bool keepdims = false);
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
