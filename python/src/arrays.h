#pragma once

#include <optional>
#include <utility>

#include "bindings.h"
#include "devhal/tensor.h"

// Between tensors and NumPy's arrays.

namespace devhal::python {

/// Copies an array, a number or nested sequences. Python's floats become float32 by default.
/// An array is converted as `ops::cast` would; a number that an integer dtype cannot hold throws.
Tensor from_data(const char* call, nb::handle data, std::optional<DType> dtype, Device device);

/// The shape and dtype that `from_data` would give, or those of a tensor.
std::pair<Shape, DType> layout_of(const char* call, nb::handle data, std::optional<DType> dtype);

/// `copy_` from a tensor, or from anything that `from_data` takes.
void overwrite(const Tensor& target, nb::handle source);

/// A copy, read on the current stream. The dtypes that NumPy lacks become float32.
nb::object to_array(const Tensor& tensor);

/// An array over a host tensor's memory, which it keeps alive. It orders nothing, and is never
/// writable if the tensor is read-only.
nb::object view_of(const Tensor& tensor, bool writable);
/// The same after every use so far, and on loan to `holder`. See `detail::lend`.
nb::object exported_view(const Tensor& tensor, bool writable, const char* holder);
/// Gives a `view_of` such a loan, if its bytes still have memory.
void lend_to(nb::handle view, const char* holder);

void bind_arrays(nb::module_& module);

}  // namespace devhal::python
