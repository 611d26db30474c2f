#pragma once

#include "devhal/export.h"
#include "devhal/tensor.h"

// For the language front ends that ship with the library. Not a stable interface.

namespace devhal::detail {

/// Hands a host tensor's memory to another library: waits for every use of it, as a write on the
/// current stream would. Throws ValueError for a device's memory, and DeviceError for poison.
DEVHAL_API void* export_to_host(const Tensor& tensor);

}  // namespace devhal::detail
