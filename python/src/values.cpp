#include "values.h"

#include <string>

#include "devhal/error.h"
#include "dtypes.h"

namespace devhal::python {

std::optional<Scalar> as_scalar(nb::handle value, DType beside) {
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (PyFloat_Check(value.ptr()) && (PyFloat_CheckExact(value.ptr()) || !is_numpy(value))) {
    return PyFloat_AS_DOUBLE(value.ptr());
  }
  if (!PyLong_Check(value.ptr())) return std::nullopt;
  int overflow = 0;
  const std::int64_t whole = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow == 0) return whole;
  if (overflow > 0) {
    const std::uint64_t large = PyLong_AsUnsignedLongLong(value.ptr());
    if (PyErr_Occurred() == nullptr) return large;
    PyErr_Clear();
  }
  if (!is_floating(beside)) {
    throw OverflowError(std::string("a Python integer is out of bounds for ") + name(beside));
  }
  const double real = PyLong_AsDouble(value.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return real;
}

}  // namespace devhal::python
