// A Python extension that queues a kernel of its own. It shares one runtime with the package, so it
// sees the stream that its caller selected, and its memory is in the same pool.

#include <Python.h>
#include <devhal/devhal.h>

#include <array>
#include <numeric>
#include <optional>

namespace {

std::optional<devhal::Tensor> total;

template <class Body>
PyObject* guarded(Body body) {
  try {
    return body();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
}

/// Queues the sum of the numbers below `argument`, and returns at once.
PyObject* start(PyObject* /*module*/, PyObject* argument) {
  const std::int64_t size = PyLong_AsLongLong(argument);
  if (PyErr_Occurred() != nullptr) return nullptr;
  return guarded([size] {
    const devhal::Tensor ramp = devhal::empty({size}, devhal::DType::int64);
    auto* values = ramp.data<std::int64_t>();
    devhal::current_stream().launch([=] { std::iota(values, values + size, 0); }, {}, {ramp});
    total = devhal::ops::sum(ramp);
    Py_RETURN_NONE;
  });
}

/// Waits for the sum. The runtime releases the GIL meanwhile.
PyObject* result(PyObject* /*module*/, PyObject* /*unused*/) {
  return guarded([] { return PyLong_FromLongLong(total.value().to_vector<std::int64_t>()[0]); });
}

std::array<PyMethodDef, 3> methods = {
    {{"start", start, METH_O, nullptr}, {"result", result, METH_NOARGS, nullptr}, {}}};
PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "ramp", nullptr, -1, methods.data(), {}, {}, {}, {}};

}  // namespace

PyMODINIT_FUNC PyInit_ramp() { return PyModule_Create(&definition); }
