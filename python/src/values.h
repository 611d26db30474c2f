#pragma once

#include <optional>

#include "bindings.h"
#include "devhal/tensor.h"

// Tensors and numbers, to and from Python's objects.

namespace devhal::python {

/// The class Tensor, once it is bound.
inline PyTypeObject* tensor_type = nullptr;

/// Null if the object is no tensor.
inline const Tensor* tensor_in(nb::handle value) {
  const bool is_tensor = PyObject_TypeCheck(value.ptr(), tensor_type) && nb::inst_ready(value);
  return is_tensor ? nb::inst_ptr<Tensor>(value) : nullptr;
}

inline nb::object wrap(Tensor&& tensor,
                       nb::handle type = reinterpret_cast<PyObject*>(tensor_type)) {
  nb::object object = nb::inst_alloc(type);
  new (nb::inst_ptr<Tensor>(object)) Tensor(std::move(tensor));
  nb::inst_mark_ready(object);
  return object;
}

/// One of Python's own numbers. An integer beyond 64 bits needs a floating dtype `beside` it.
std::optional<Scalar> as_scalar(nb::handle value, DType beside);

}  // namespace devhal::python
