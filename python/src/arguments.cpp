#include "arguments.h"

#include <string_view>
#include <utility>

#include "devhal/error.h"

namespace devhal::python {

void wrong_type(const char* call, const char* argument, const char* expected, nb::handle value) {
  throw TypeError(std::string(call) + ": " + argument + " must be " + expected + ", not " +
                  (value.is_none() ? "None" : Py_TYPE(value.ptr())->tp_name));
}

std::int64_t as_integer(const char* call, const char* argument, nb::handle value) {
  if (PyBool_Check(value.ptr()) || !PyIndex_Check(value.ptr())) {
    wrong_type(call, argument, "an int", value);
  }
  int overflow = 0;
  const std::int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  if (overflow != 0) {
    throw ValueError(std::string(call) + ": " + argument + " is too large: it overflows 64 bits");
  }
  return number;
}

int as_int(const char* call, const char* argument, nb::handle value) {
  const std::int64_t number = as_integer(call, argument, value);
  if (!std::in_range<int>(number)) {
    throw ValueError(std::string(call) + ": " + argument +
                     " is out of range: " + std::to_string(number));
  }
  return static_cast<int>(number);
}

bool as_bool(const char* call, const char* argument, nb::handle value) {
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (Py_TYPE(value.ptr())->tp_name != std::string_view("numpy.bool")) {
    wrong_type(call, argument, "a bool", value);
  }
  return PyObject_IsTrue(value.ptr()) == 1;
}

std::string as_text(const char* call, const char* argument, nb::handle value) {
  if (!PyUnicode_Check(value.ptr())) wrong_type(call, argument, "a str", value);
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<std::size_t>(size)};
}

Shape as_shape(const char* call, const char* argument, nb::handle value) {
  if (PyUnicode_Check(value.ptr()) || PySequence_Check(value.ptr()) == 0) {
    if (!PyIndex_Check(value.ptr())) wrong_type(call, argument, "an int or ints", value);
    return {as_integer(call, argument, value)};
  }
  Shape shape;
  for (const nb::handle extent : value) shape.push_back(as_integer(call, argument, extent));
  return shape;
}

Timeout as_timeout(const char* call, nb::handle value) {
  if (value.is_none()) return {};
  double seconds = 0;
  if (!nb::try_cast(value, seconds)) wrong_type(call, "timeout", "a number of seconds", value);
  return seconds;
}

Device as_device(const char* call, nb::handle value) {
  if (value.is_none()) return current_device();
  if (PyUnicode_Check(value.ptr())) return Device::parse(as_text(call, "device", value));
  return as<Device>(call, "device", "a Context or text such as 'gpu:0'", value);
}

nb::tuple to_tuple(const Shape& shape) {
  nb::list extents;
  for (const std::int64_t extent : shape) extents.append(extent);
  return nb::tuple(extents);
}

}  // namespace devhal::python
