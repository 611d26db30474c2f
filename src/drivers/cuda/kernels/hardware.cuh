#pragma once

// All that the kernels need beyond C++ and CUDA's built-in names. A host compiler, which can
// build them for a test, brings its own.

#ifdef __CUDACC__

namespace devhal::detail::cuda::kernels {

template <class T>
__device__ __forceinline__ T& at(const char* address) {
  return *reinterpret_cast<T*>(const_cast<char*>(address));
}

__device__ __forceinline__ float from_float16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ __forceinline__ unsigned short to_float16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

}  // namespace devhal::detail::cuda::kernels

#endif
