#pragma once

#include <functional>
#include <vector>

#include "bindings.h"
#include "devhal/tensor.h"

namespace devhal::python {

/// For a ctypes function or a Numba cfunc: a call of it that needs no GIL, with the tensors'
/// addresses and then `args`, or without any, the tensors' sizes. Empty for any other callable.
/// If it `names_itself`, a trace shows the function's name.
/// Throws TypeError if the function does not take those, and ValueError for a number out of range.
std::function<void()> native_call(nb::handle callable, const std::vector<Tensor>& reads,
                                  const std::vector<Tensor>& writes, const nb::tuple& args,
                                  bool names_itself);

}  // namespace devhal::python
