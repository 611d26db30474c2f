#pragma once

#include <optional>

#include "bindings.h"
#include "devhal/ops.h"
#include "values.h"

namespace devhal::python {

/// The other argument of an op on a tensor. NumPy's values are copied to that tensor's device.
class OtherOperand {
 public:
  OtherOperand(nb::handle value, const Tensor& beside) {
    if (const Tensor* tensor = tensor_in(value)) {
      operand_ = *tensor;
    } else {
      convert(value, beside);
    }
  }
  OtherOperand(const OtherOperand&) = delete;
  OtherOperand& operator=(const OtherOperand&) = delete;

  /// False if the value is no tensor, number or NumPy value.
  explicit operator bool() const { return operand_.has_value(); }
  const Operand& operator*() const { return *operand_; }

 private:
  void convert(nb::handle value, const Tensor& beside);

  std::optional<Tensor> copy_;
  std::optional<Operand> operand_;
};

using BinaryOp = Tensor (*)(Operand, Operand);

/// matmul, as a BinaryOp.
Tensor matrix_product(Operand a, Operand b);

/// What `apply(a, b)` returns, or a null object unless one is a tensor and the other an operand.
template <class Apply>
[[gnu::always_inline]] inline nb::object with_operands(nb::handle a, nb::handle b,
                                                       const Apply& apply) {
  if (const Tensor* left = tensor_in(a)) {
    if (const OtherOperand right(b, *left); right) return apply(Operand(*left), *right);
  } else if (const Tensor* right = tensor_in(b)) {
    if (const OtherOperand other(a, *right); other) return apply(*other, Operand(*right));
  }
  return {};
}

inline nb::object try_binary(BinaryOp op, nb::handle a, nb::handle b) {
  return with_operands(a, b, [op](const Operand& x, const Operand& y) { return wrap(op(x, y)); });
}

/// Adds the arithmetic operators to the class Tensor.
void bind_operators(nb::class_<Tensor>& tensor);

}  // namespace devhal::python
