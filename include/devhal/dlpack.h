#pragma once

#include <cstdint>

#include "devhal/export.h"
#include "devhal/tensor.h"

/// devhal only declares this struct. To read or fill one, include DLPack's own `dlpack.h`, of
/// version 1.0 or later, before or after this header.
struct DLManagedTensorVersioned;

namespace devhal {

/// Shares the tensor's memory, which stays alive until the result's deleter is called.
///
/// For a GPU tensor, CUDA's stream `consumer` (1 is the default one) waits for all queued uses; for
/// host memory, this call does. On OpenCL a `cl_command_queue` waits or, for 1, this call. If
/// `consumer` is -1, nothing waits. Throws ValueError for a device that DLPack lacks.
/// A read-only tensor gives an array with the read-only flag.
[[nodiscard]] DEVHAL_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor,
                                                             std::intptr_t consumer = 1);

/// A tensor over the array's memory, or a finished copy if the array is strided, read-only or
/// misaligned. On an accelerator, first order the producer's work before
/// `current_stream(device).native_handle()`.
///
/// The deleter is called once, on any thread, when no tensor or queued work uses the array. If this
/// call throws, as for a dtype, device or version that devhal lacks, the array stays the caller's.
DEVHAL_API Tensor from_dlpack(DLManagedTensorVersioned* managed);
/// The same, but it never copies: a read-only array gives a read-only tensor, and a strided or
/// misaligned one throws ValueError.
DEVHAL_API Tensor from_dlpack_no_copy(DLManagedTensorVersioned* managed);

}  // namespace devhal
