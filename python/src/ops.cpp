#include "arguments.h"
#include "arrays.h"
#include "devhal/error.h"
#include "dtypes.h"
#include "operands.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

const Tensor& as_tensor(const char* call, const char* argument, nb::handle value) {
  const Tensor* tensor = tensor_in(value);
  if (tensor == nullptr) wrong_type(call, argument, "a Tensor", value);
  return *tensor;
}

void bind_unary(nb::module_& module, const char* name, Tensor (*op)(const Tensor&),
                const char* doc) {
  module.def(name, [=](TensorArg x) { return op(as_tensor(name, "x", x)); }, "x"_a, doc);
}

void bind_binary(nb::module_& module, const char* name, BinaryOp op, const char* doc) {
  module.def(
      name,
      [=](OperandArg a, OperandArg b) {
        nb::object result = try_binary(op, a, b);
        if (result) return Returned<"Tensor">{std::move(result)};
        if (tensor_in(a) != nullptr) wrong_type(name, "b", "a Tensor or a number", b);
        wrong_type(name, "a", tensor_in(b) != nullptr ? "a Tensor or a number" : "a Tensor", a);
      },
      "a"_a, "b"_a, doc);
}

void bind_maker(nb::module_& module, const char* name, Tensor (*make)(Shape, DType, Device),
                const char* doc) {
  module.def(
      name,
      [=](ShapeArg shape, DTypeArg dtype, DeviceArg device) {
        return make(as_shape(name, "shape", shape),
                    dtype.is_none() ? DType::float32 : as_dtype(name, dtype),
                    as_device(name, device));
      },
      "shape"_a, "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none(), doc);
}

Tensor make_full(ShapeArg shape, Annotated<"float | generic"> fill, DTypeArg asked,
                 DeviceArg device) {
  nb::object value = nb::borrow(fill);
  DType dtype = PyBool_Check(fill.ptr())   ? DType::bool_
                : PyLong_Check(fill.ptr()) ? DType::int64
                                           : DType::float32;
  if (!asked.is_none()) dtype = as_dtype("full", asked);
  if (nb::isinstance(fill, numpy().attr("generic"))) {
    if (asked.is_none()) dtype = as_dtype("full", fill.attr("dtype"));
    value = fill.attr("item")();
  }
  const std::optional<Scalar> scalar = as_scalar(value, dtype);
  if (!scalar) wrong_type("full", "fill_value", "a real number", fill);
  return full(as_shape("full", "shape", shape), *scalar, dtype, as_device("full", device));
}

}  // namespace

void bind_ops(nb::module_& module) {
  bind_maker(module, "empty", empty, "A tensor whose values are not set; float32 by default.");
  bind_maker(module, "zeros", zeros, "A tensor of zeros; float32 by default.");
  bind_maker(module, "ones", ones, "A tensor of ones; float32 by default.");
  module.def("full", make_full, "shape"_a, "fill_value"_a, "dtype"_a = nb::none(), nb::kw_only(),
             "device"_a = nb::none(),
             "A tensor of one value, by default with the dtype of `Tensor(fill_value)`.");

  bind_binary(module, "add", ops::add, "a + b, with broadcasting.");
  bind_binary(module, "sub", ops::sub, "a - b, with broadcasting.");
  bind_binary(module, "mul", ops::mul, "a * b, with broadcasting.");
  bind_binary(module, "div", ops::div, "a / b, with broadcasting. Integers give float64.");
  bind_binary(module, "maximum", ops::maximum, "The larger of each pair. A NaN wins.");
  bind_unary(module, "neg", ops::neg, "-x.");
  bind_unary(module, "abs", ops::abs, "The absolute values.");
  bind_unary(module, "exp", ops::exp, "e to the power of each value.");
  bind_unary(module, "relu", ops::relu, "maximum(x, 0), in the dtype of x.");

  module.def(
      "cast",
      [](TensorArg x, DTypeArg dtype) {
        return ops::cast(as_tensor("cast", "x", x), as_dtype("cast", dtype));
      },
      "x"_a, "dtype"_a, "A new tensor with the values in another dtype.");
  module.def(
      "sum",
      [](TensorArg x, ShapeArg axis, BoolArg keepdims) {
        std::optional<Shape> axes;
        if (!axis.is_none()) axes = as_shape("sum", "axis", axis);
        return ops::sum(as_tensor("sum", "x", x), axes, as_bool("sum", "keepdims", keepdims));
      },
      "x"_a, "axis"_a = nb::none(), "keepdims"_a = false,
      "Sum over one axis, several or all. Integers and bool give int64.");
  module.def(
      "matmul",
      [](TensorArg a, TensorArg b, BoolArg transpose_a, BoolArg transpose_b) {
        return ops::matmul(as_tensor("matmul", "a", a), as_tensor("matmul", "b", b),
                           as_bool("matmul", "transpose_a", transpose_a),
                           as_bool("matmul", "transpose_b", transpose_b));
      },
      "a"_a, "b"_a, nb::kw_only(), "transpose_a"_a = false, "transpose_b"_a = false,
      "NumPy's matrix product, batched. A transpose swaps an operand's last two axes.");
}

}  // namespace devhal::python
