#include "operands.h"

#include <string>

#include "arguments.h"
#include "arrays.h"
#include "devhal/error.h"
#include "dtypes.h"
#include "errors.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

using InPlaceOp = void (*)(const Tensor&, Operand);

nb::object or_not_implemented(nb::object result) {
  return result ? std::move(result) : nb::not_implemented();
}

template <BinaryOp Op>
nb::object forward(nb::handle a, nb::handle b) {
  const Tensor* left = tensor_in(a);
  const Tensor* right = tensor_in(b);
  // The commonest cases need no `OtherOperand`.
  if (left != nullptr && right != nullptr) return wrap(Op(*left, *right));
  if (left != nullptr && PyFloat_CheckExact(b.ptr()))
    return wrap(Op(*left, PyFloat_AS_DOUBLE(b.ptr())));
  if (left != nullptr && PyLong_CheckExact(b.ptr()))
    return wrap(Op(*left, *as_scalar(b, left->dtype())));
  return or_not_implemented(try_binary(Op, a, b));
}

template <InPlaceOp Op>
nb::object in_place(nb::handle a, nb::handle b) {
  const Tensor* target = tensor_in(a);
  if (target == nullptr) return nb::not_implemented();
  const OtherOperand other(b, *target);
  if (!other) return nb::not_implemented();
  Op(*target, *other);
  return nb::borrow(a);
}

/// The product replaces the values of `a` if it has their shape and dtype. Otherwise it is a new
/// tensor, to which `@=` binds the name.
nb::object multiply_in_place(nb::handle a, nb::handle b) {
  nb::object result = try_binary(matrix_product, a, b);
  const Tensor* target = tensor_in(a);
  if (!result || target == nullptr) return nb::not_implemented();
  const Tensor& product = *tensor_in(result);
  if (product.shape() != target->shape() || product.dtype() != target->dtype()) return result;
  target->copy_(product);
  return nb::borrow(a);
}

using Operator = nb::object (*)(nb::handle, nb::handle);

template <Operator Apply>
PyObject* slot(PyObject* a, PyObject* b) noexcept {
  try {
    return Apply(a, b).release().ptr();
  } catch (...) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

/// Defines the methods, for stubs and subclasses. The type's own slot then skips their dispatch,
/// which would be a fifth of a tiny op.
template <Operator Apply>
void define(nb::class_<Tensor>& tensor, binaryfunc PyNumberMethods::* member, const char* name,
            const char* reflected = nullptr) {
  using Result = Returned<"Tensor">;
  tensor.def(
      name, [](nb::handle self, OperandArg other) { return Result{Apply(self, other)}; }, "other"_a,
      nb::is_operator());
  if (reflected != nullptr) {
    tensor.def(
        reflected, [](nb::handle self, OperandArg other) { return Result{Apply(other, self)}; },
        "other"_a, nb::is_operator());
  }
  tensor_type->tp_as_number->*member = slot<Apply>;
}

}  // namespace

Tensor matrix_product(Operand a, Operand b) {
  if (a.tensor() == nullptr || b.tensor() == nullptr) {
    throw TypeError("matmul: a number is not a matrix; use * to scale");
  }
  return ops::matmul(*a.tensor(), *b.tensor());
}

void OtherOperand::convert(nb::handle value, const Tensor& beside) {
  if (const std::optional<Scalar> scalar = as_scalar(value, beside.dtype())) {
    operand_ = *scalar;
  } else if (is_numpy(value)) {
    copy_ = from_data("operand", value, std::nullopt, beside.device());
    operand_ = *copy_;
  }
}

void bind_operators(nb::class_<Tensor>& tensor) {
  using Slots = PyNumberMethods;
  define<forward<ops::add>>(tensor, &Slots::nb_add, "__add__", "__radd__");
  define<forward<ops::sub>>(tensor, &Slots::nb_subtract, "__sub__", "__rsub__");
  define<forward<ops::mul>>(tensor, &Slots::nb_multiply, "__mul__", "__rmul__");
  define<forward<ops::div>>(tensor, &Slots::nb_true_divide, "__truediv__", "__rtruediv__");
  define<forward<matrix_product>>(tensor, &Slots::nb_matrix_multiply, "__matmul__", "__rmatmul__");
  define<in_place<(operator+=)>>(tensor, &Slots::nb_inplace_add, "__iadd__");
  define<in_place<(operator-=)>>(tensor, &Slots::nb_inplace_subtract, "__isub__");
  define<in_place<(operator*=)>>(tensor, &Slots::nb_inplace_multiply, "__imul__");
  define<in_place<(operator/=)>>(tensor, &Slots::nb_inplace_true_divide, "__itruediv__");
  define<multiply_in_place>(tensor, &Slots::nb_inplace_matrix_multiply, "__imatmul__");
  tensor.def("__neg__", &ops::neg).def("__abs__", &ops::abs);
}

}  // namespace devhal::python
