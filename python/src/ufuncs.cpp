#include "ufuncs.h"

#include <array>
#include <utility>
#include <vector>

#include "arguments.h"
#include "arrays.h"
#include "devhal/error.h"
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

/// Gives a ufunc arrays to write to in place of tensors.
class Targets {
 public:
  nb::object operator()(nb::handle value) {
    const Tensor* tensor = tensor_in(value);
    if (tensor == nullptr) return nb::borrow(value);
    // `ufunc.at` does not look at whether an array is writable.
    if (tensor->is_read_only()) throw ValueError("the ufunc's output is a read-only tensor");
    nb::object array = invoke(numpy().attr("asarray"), value);
    if (!numpy_has(tensor->dtype())) copies_.emplace_back(*tensor, array);
    return array;
  }

  /// Writes back the arrays that do not share their tensor's memory. A later write to one, as in
  /// the last step of `np.mean`, would be lost, so it raises.
  void store() const {
    for (const auto& [tensor, array] : copies_) {
      overwrite(tensor, array);
      array.attr("setflags")("write"_a = false);
    }
  }

 private:
  std::vector<std::pair<Tensor, nb::object>> copies_;
};

Anything apply_ufunc(nb::handle /*self*/, nb::handle ufunc, const nb::str& method,
                     const nb::args& inputs, const nb::kwargs& options) {
  if (options.empty() && method.equal(nb::str("__call__"))) {
    if (nb::object result = try_our_op(ufunc, inputs)) return result;
  }
  Targets written;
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
  nb::object result = invoke_with(ufunc.attr(method), nb::tuple(arrays), options);
  written.store();
  return result;
}

/// `tensor //= array` and its like, for which NumPy computes `Apply`. As with `@=`, a result that
/// has the tensor's shape and dtype replaces its values, and any other is bound to the name.
template <binaryfunc Apply>
Anything update(nb::handle_t<Tensor> self, Annotated<"generic | NDArray[typing.Any]"> other) {
  if (!is_numpy(other)) return nb::not_implemented();
  const Tensor& target = as<Tensor>("an operator", "self", "a Tensor", self);
  nb::object result = nb::steal(or_sleep([&] { return Apply(self.ptr(), other.ptr()); }));
  if (!result) throw nb::python_error();
  const DType read_as = numpy_has(target.dtype()) ? target.dtype() : DType::float32;
  if (!is_numpy(result) || from_numpy_dtype(result.attr("dtype")) != read_as ||
      !result.attr("shape").equal(to_tuple(target.shape()))) {
    return result;
  }
  overwrite(target, result);
  return nb::borrow(self);
}

PyObject* power(PyObject* base, PyObject* exponent) {
  return PyNumber_Power(base, exponent, Py_None);
}

template <int Comparison>
Anything compare(const Tensor& self, nb::handle other) {
  if (!tensor_in(other) && !is_numpy(other) && !PyLong_Check(other.ptr()) &&
      !PyFloat_Check(other.ptr()) && !PyComplex_Check(other.ptr()) && !PyList_Check(other.ptr()) &&
      !PyTuple_Check(other.ptr())) {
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
  const std::initializer_list<std::pair<const char*, decltype(&update<power>)>> updates = {
      {"__ifloordiv__", update<PyNumber_FloorDivide>},
      {"__imod__", update<PyNumber_Remainder>},
      {"__ipow__", update<power>},
      {"__iand__", update<PyNumber_And>},
      {"__ior__", update<PyNumber_Or>},
      {"__ixor__", update<PyNumber_Xor>},
      {"__ilshift__", update<PyNumber_Lshift>},
      {"__irshift__", update<PyNumber_Rshift>}};
  for (const auto& [name, method] : updates) {
    tensor.def(name, +method, "other"_a, nb::is_operator(),
               "With a NumPy operand: computed by NumPy, and stored if it fits.");
  }
}

}  // namespace devhal::python
