#pragma once

#include <cstdint>

#include "devhal/export.h"

// The pools under PyTorch, whose headers and libraries the build does without.
// For the front ends that ship with the library; not a stable interface.

namespace devhal::detail::torch {

/// Throws ValueError, with the reason, unless PyTorch is loaded and `serve_cpu` can serve it.
DEVHAL_API void check();
/// From now on PyTorch's CPU allocator takes blocks from the pool of cpu(0). It checks first.
DEVHAL_API void serve_cpu();

/// The addresses of the functions that `CUDAPluggableAllocator` takes, under its names.
struct CudaFunctions {
  std::uintptr_t alloc;
  std::uintptr_t free;
  std::uintptr_t record_stream;
  std::uintptr_t reset;
  std::uintptr_t memory_fraction;
};
DEVHAL_API CudaFunctions cuda_functions();

}  // namespace devhal::detail::torch
