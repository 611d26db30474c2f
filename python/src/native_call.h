#pragma once

#include <functional>
#include <vector>

#include "bindings.h"
#include "devhal/tensor.h"

namespace devhal::python {

/// For a ctypes function or a Numba cfunc: a call of it that needs no GIL, with the tensors'
/// addresses and then their sizes. Empty for any other callable. Throws TypeError if the function
/// does not take those.
std::function<void()> native_call(nb::handle function, const std::vector<Tensor>& reads,
                                  const std::vector<Tensor>& writes);

}  // namespace devhal::python
