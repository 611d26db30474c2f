#include "dtypes.h"

#include <array>
#include <string>
#include <string_view>

#include "arguments.h"
#include "devhal/error.h"
#include "interpreter.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

// These references are never dropped. The GIL guards them.
std::array<PyObject*, kAllDTypes.size()> objects{};
std::array<PyObject*, kAllDTypes.size()> storage_dtypes{};
PyObject* numpy_module = nullptr;

std::optional<DType> from_name(std::string_view text) {
  for (const DType dtype : kAllDTypes) {
    if (text == name(dtype)) return dtype;
  }
  return std::nullopt;
}

std::optional<DType> read_dtype(nb::handle value) {
  if (nb::isinstance<DTypeObject>(value)) return nb::cast<DTypeObject>(value).value;
  if (value.is_none()) return std::nullopt;
  if (PyUnicode_Check(value.ptr())) {
    if (const auto named = from_name(as_text("dtype", "dtype", value))) return named;
  }
  try {
    return from_numpy_dtype(numpy().attr("dtype")(value));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return std::nullopt;
  }
}

const char* attribute_name(DType dtype) { return dtype == DType::bool_ ? "bool_" : name(dtype); }

}  // namespace

nb::handle numpy() {
  if (numpy_module == nullptr)
    numpy_module = invoke(nb::builtins()["__import__"], "numpy").release().ptr();
  return numpy_module;
}

bool is_numpy(nb::handle value) {
  return nb::isinstance(value, numpy().attr("ndarray")) ||
         nb::isinstance(value, numpy().attr("generic"));
}

DType as_dtype(const char* call, nb::handle value) {
  if (const std::optional<DType> dtype = read_dtype(value)) return *dtype;
  std::string names;
  for (const DType dtype : kAllDTypes)
    names += (names.empty() ? "" : ", ") + std::string(name(dtype));
  throw TypeError(std::string(call) + ": " + nb::repr(value).c_str() +
                  " is not a supported dtype; use one of " + names);
}

DType as_native_dtype(const char* call, nb::handle value) {
  const DType dtype = as_dtype(call, value);
  if (!nb::isinstance<DTypeObject>(value) && numpy_has(dtype) &&
      !nb::bool_(numpy().attr("dtype")(value).attr("isnative"))) {
    throw TypeError(std::string(call) + ": a tensor's bytes are in this machine's order, which " +
                    nb::repr(value).c_str() + " is not; view t.asnumpy() instead");
  }
  return dtype;
}

nb::handle dtype_object(DType dtype) { return objects[static_cast<std::size_t>(dtype)]; }

nb::handle storage_dtype(DType dtype) {
  PyObject*& cached = storage_dtypes[static_cast<std::size_t>(dtype)];
  if (cached == nullptr) {
    const DType bits = itemsize(dtype) == 2 ? DType::uint16 : DType::uint8;
    cached = numpy().attr("dtype")(name(numpy_has(dtype) ? dtype : bits)).release().ptr();
  }
  return cached;
}

std::optional<DType> from_numpy_dtype(nb::handle dtype) {
  for (const DType ours : kAllDTypes) {
    if (numpy_has(ours) && dtype.is(storage_dtype(ours))) return ours;
  }
  return from_name(nb::str(invoke(nb::builtins()["getattr"], dtype, "name"))
                       .c_str());  // Slow: NumPy computes it in Python.
}

void bind_dtypes(nb::module_& module) {
  nb::class_<DTypeObject>(
      module, "DType", nb::is_weak_referenceable(),
      "DType()\n"
      "--\n\n"
      "An element type, such as `devhal.float32`. It equals NumPy's of the same name.\n\n"
      "The dtypes with arithmetic are `bool_`, `int8`, `uint8`, `int32`, `int64`,\n"
      "`float16`, `bfloat16`, `float32` and `float64`.\n\n"
      "The storage dtypes are `int16`, `uint16`, `uint32`, `uint64`, `complex64`,\n"
      "`complex128`, `float8_e4m3fn` and `float8_e5m2`. They are zeroed, copied, viewed,\n"
      "exchanged, pickled and shared on every device, but arithmetic on them raises\n"
      "TypeError. The integers among them are also cast and filled. `Tensor` and `copy_`\n"
      "convert arrays and numbers to the complex dtypes.")
      .def_prop_ro(
          "name", [](DTypeObject self) { return name(self.value); }, "NumPy's name for it.")
      .def_prop_ro(
          "itemsize", [](DTypeObject self) { return itemsize(self.value); }, "Bytes per element.")
      .def(
          "__eq__",
          [](DTypeObject self, nb::handle other) { return read_dtype(other) == self.value; },
          "other"_a.none())
      .def("__hash__", [](DTypeObject self) { return static_cast<int>(self.value); })
      .def("__reduce__", [](DTypeObject self) { return attribute_name(self.value); })
      .def("__str__", [](DTypeObject self) { return name(self.value); })
      .def("__repr__", [](DTypeObject self) {
        return nb::str("devhal.{}").format(attribute_name(self.value));
      });
  for (const DType dtype : kAllDTypes) {
    objects[static_cast<std::size_t>(dtype)] = nb::cast(DTypeObject{dtype}).release().ptr();
    module.attr(attribute_name(dtype)) = dtype_object(dtype);
  }
}

}  // namespace devhal::python
