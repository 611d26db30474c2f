// Only float matmuls gain enough from these vectors: the other loops wait for memory.

#include "drivers/cpu/simd/targets.h"

#if defined(__x86_64__)

#define DEVHAL_SIMD avx512
#define DEVHAL_VECTOR_BYTES 64
#define DEVHAL_VECTOR_REGISTERS 32
#define DEVHAL_F16C
DEVHAL_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512vl,avx512bw,avx512dq")
#include "drivers/cpu/simd/product.h"
DEVHAL_TARGET_END

namespace devhal::detail::cpu::avx512 {

constinit const PerDType<ProductLoops> kFloatProducts = float_products();

}  // namespace devhal::detail::cpu::avx512

#endif
