#include "ufuncs.h"

#include <array>
#include <utility>

#include "arguments.h"
#include "arrays.h"
#include "dtypes.h"
#include "interpreter.h"
#include "operands.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

using Anything = Returned<"typing.Any">;

nb::object host_value(nb::handle value) {
  const Tensor* tensor = tensor_in(value);
  return tensor != nullptr ? to_array(*tensor) : nb::borrow(value);
}

/// `array + tensor` arrives as a ufunc, and stays on the tensor's device.
nb::object try_our_op(nb::handle ufunc, const nb::args& inputs) {
  constexpr std::array<std::pair<const char*, BinaryOp>, 5> kOperators = {{
      {"add", ops::add},
      {"subtract", ops::sub},
      {"multiply", ops::mul},
      {"divide", ops::div},
      {"matmul", matrix_product},
  }};
  for (const auto& [name, op] : kOperators) {
    if (ufunc.is(numpy().attr(name))) return try_binary(op, inputs[0], inputs[1]);
  }
  return {};
}

Anything apply_ufunc(nb::handle /*self*/, nb::handle ufunc, const nb::str& method,
                     const nb::args& inputs, const nb::kwargs& options) {
  if (options.empty() && method.equal(nb::str("__call__"))) {
    if (nb::object result = try_our_op(ufunc, inputs)) return result;
  }
  const auto written = [](nb::handle value) {
    return tensor_in(value) ? invoke(numpy().attr("asarray"), value) : nb::borrow(value);
  };
  nb::list arrays;
  for (const nb::handle input : inputs) {
    const bool is_target = arrays.empty() && method.equal(nb::str("at"));
    arrays.append(is_target ? written(input) : host_value(input));
  }
  if (options.contains("where")) options["where"] = host_value(options["where"]);
  if (options.contains("out")) {
    nb::list outputs;
    for (const nb::handle output : options["out"]) outputs.append(written(output));
    options["out"] = nb::tuple(outputs);
  }
  return invoke_with(ufunc.attr(method), nb::tuple(arrays), options);
}

template <int Comparison>
Anything compare(const Tensor& self, nb::handle other) {
  if (!tensor_in(other) && !is_numpy(other) && !PyLong_Check(other.ptr()) &&
      !PyFloat_Check(other.ptr()) && !PyList_Check(other.ptr()) && !PyTuple_Check(other.ptr())) {
    return nb::not_implemented();
  }
  const char* method = Comparison == Py_EQ ? "__eq__" : "__ne__";
  return invoke(to_array(self).attr(method), host_value(other));
}

}  // namespace

void bind_ufuncs(nb::class_<Tensor>& tensor) {
  constexpr const char* kCompares = "Copy the values to the host, and compare them as NumPy does.";
  tensor
      .def("__array_ufunc__", apply_ufunc,
           nb::sig("def __array_ufunc__(self, ufunc: typing.Any, method: str, /, "
                   "*inputs: typing.Any, **options: typing.Any) -> typing.Any"),
           "Run + - * / and @ on the device, and any other ufunc in NumPy, on a copy.")
      .def("__eq__", compare<Py_EQ>, "other"_a.none(), kCompares)
      .def("__ne__", compare<Py_NE>, "other"_a.none(), kCompares)
      .def("__hash__", [](nb::handle self) { return PyBaseObject_Type.tp_hash(self.ptr()); });
}

}  // namespace devhal::python
