#pragma once

#include <optional>

#include "bindings.h"
#include "devhal/tensor.h"

// DLPack, the buffer protocol and `__cuda_array_interface__`.

namespace devhal::python {

/// The buffer protocol, for the class Tensor.
const PyType_Slot* buffer_slots();

/// NumPy tries the buffer protocol first, discards any error, and then calls `__array__`. That
/// calls this, which throws the error again: a failure is reported once only, and so is Ctrl-C.
void rethrow_discarded_error(const Tensor& tensor);
void forget_discarded_error();

/// `from_dlpack`.
Tensor import_dlpack(nb::handle producer, std::optional<Device> device, std::optional<bool> copy);

void bind_exchange(nb::module_& module, nb::class_<Tensor>& tensor);

}  // namespace devhal::python
