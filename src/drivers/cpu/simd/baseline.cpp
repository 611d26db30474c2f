// What every processor of the architecture has: SSE2 or NEON.

#include "drivers/cpu/simd/targets.h"

#define DEVHAL_SIMD baseline
#define DEVHAL_VECTOR_BYTES 16
#if defined(__aarch64__)
#define DEVHAL_VECTOR_REGISTERS 32
#else
#define DEVHAL_VECTOR_REGISTERS 16
#endif
#include "drivers/cpu/simd/table.h"

namespace devhal::detail::cpu::baseline {

constinit const Loops kLoops = make_loops("baseline");

}  // namespace devhal::detail::cpu::baseline
