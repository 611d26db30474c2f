// The GPUs' pools under PyTorch's CUDA tensors, through its `CUDAPluggableAllocator`.

#include "api/torch/c10.h"
#include "base/text.h"
#include "devhal/detail/gpu_heap.h"
#include "devhal/detail/torch.h"
#include "devhal/error.h"
#include "devhal/settings.h"

namespace devhal::detail::torch {
namespace {

std::uintptr_t number(const void* stream) { return reinterpret_cast<std::uintptr_t>(stream); }

void* allocate_on_gpu(std::size_t bytes, int gpu, void* stream) {
  try {
    return gpu_heap::allocate(bytes, gpu, number(stream));
  } catch (const OutOfMemoryError& error) {
    // Libraries that look for a batch size that fits know the error by its first words.
    c10::throw_out_of_memory(concat("CUDA out of memory. ", error.what()));
  }
}

/// PyTorch passes the stream of the allocation, which has been recorded.
void release_on_gpu(void* pointer, std::size_t /*bytes*/, int /*gpu*/, void* /*stream*/) {
  gpu_heap::free(pointer);
}

void record_stream(void* pointer, void* stream) {
  gpu_heap::record_stream(pointer, number(stream));
}

void set_memory_fraction(double fraction, int gpu) {
  Settings settings;
  settings.set("memory_limit", concat(100 * fraction, "%"));
  configure(settings, Device(DeviceType::gpu, gpu));
}

}  // namespace

CudaFunctions cuda_functions() {
  const auto address = [](auto* function) { return reinterpret_cast<std::uintptr_t>(function); };
  return {address(allocate_on_gpu), address(release_on_gpu), address(record_stream),
          address(gpu_heap::empty_cache), address(set_memory_fraction)};
}

}  // namespace devhal::detail::torch
