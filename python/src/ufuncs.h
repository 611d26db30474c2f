#pragma once

#include "bindings.h"
#include "devhal/tensor.h"

namespace devhal::python {

/// Makes NumPy's ufuncs, its operators and `==` work on tensors.
void bind_ufuncs(nb::class_<Tensor>& tensor);

}  // namespace devhal::python
