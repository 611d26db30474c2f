// What the shared files of users' kernels need from CUDA. The host defines DEVHAL_LANES.

typedef signed char int8;
typedef unsigned char uint8;
typedef short int16;
typedef unsigned short uint16;
typedef int int32;
typedef unsigned uint32;
typedef long long int64;
typedef unsigned long long uint64;

#define DEVHAL_FUNCTION static __device__ __forceinline__
#define DEVHAL_LANE ((int)threadIdx.x)
#define DEVHAL_BARRIER() __syncthreads()
#define DEVHAL_UNROLL _Pragma("unroll 8")
#ifndef INFINITY
#define INFINITY __uint_as_float(0x7f800000u)
#define NAN __uint_as_float(0x7fffffffu)
#endif

DEVHAL_FUNCTION uint32 devhal_bits(float x) { return __float_as_uint(x); }
DEVHAL_FUNCTION float devhal_float(uint32 bits) { return __uint_as_float(bits); }

#ifdef __CUDACC__
#define DEVHAL_CONVERTS_FLOAT16
DEVHAL_FUNCTION float devhal_from_float16(uint16 bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
DEVHAL_FUNCTION uint16 devhal_to_float16(float x) {
  uint16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif
