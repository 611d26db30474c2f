#pragma once

#include <cstddef>
#include <cstdint>

#include "devhal/export.h"

// `allocate` and `record_stream` for libraries that name a GPU by its number and a stream by its
// `cudaStream_t`. Any thread may call.
// For the front ends that ship with the library; not a stable interface.

namespace devhal::detail::gpu_heap {

/// The stream is recorded for the memory.
DEVHAL_API void* allocate(std::size_t bytes, int gpu, std::uintptr_t stream);
/// Ignores memory that is not from here. The stream may be any GPU's.
void record_stream(void* pointer, std::uintptr_t stream);
/// Frees after the work so far on the recorded streams, which may have been destroyed since. False,
/// with nothing done, if the memory is not from here.
DEVHAL_API bool free(void* pointer) noexcept;
/// Waits for the libraries' work on freed memory, and returns that memory to the driver.
void empty_cache();

}  // namespace devhal::detail::gpu_heap
