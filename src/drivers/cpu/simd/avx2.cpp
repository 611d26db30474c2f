#include "drivers/cpu/simd/targets.h"

#if defined(__x86_64__)

#define DEVHAL_SIMD avx2
#define DEVHAL_VECTOR_BYTES 32
#define DEVHAL_VECTOR_REGISTERS 16
#define DEVHAL_F16C
DEVHAL_TARGET_BEGIN("avx2,fma,f16c")
#include "drivers/cpu/simd/table.h"
DEVHAL_TARGET_END

namespace devhal::detail::cpu::avx2 {

constinit const Loops kLoops = make_loops("avx2");

}  // namespace devhal::detail::cpu::avx2

#endif
