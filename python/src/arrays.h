#pragma once

#include <optional>

#include "bindings.h"
#include "devhal/tensor.h"

// Between tensors and NumPy's arrays.

namespace devhal::python {

/// True for NumPy's arrays and scalars.
bool is_numpy(nb::handle value);

/// Copies an array, a number or nested sequences. Python's floats become float32 by default.
Tensor from_data(const char* call, nb::handle data, std::optional<DType> dtype, Device device);

/// A copy, read on the current stream. bfloat16 becomes float32.
nb::object to_array(const Tensor& tensor);

/// An array over a host tensor's memory, which it keeps alive. It orders nothing.
nb::object view_of(const Tensor& tensor, bool writable);

void bind_arrays(nb::module_& module);

}  // namespace devhal::python
