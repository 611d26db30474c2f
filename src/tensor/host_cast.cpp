#include "devhal/detail/host_cast.h"

#include "base/float_mode.h"
#include "drivers/cpu/simd/loops.h"
#include "stream/wait.h"

namespace devhal::detail {

void cast_on_host(void* to, DType to_dtype, const void* from, DType from_dtype,
                  std::int64_t count) {
  if (count == 0) return;
  const Unlocked unlocked(count >= 1 << 16);  // Other Python threads may run meanwhile.
  const DefaultFloatMode mode;
  cpu::supported_loops().back()->cast(to_dtype, from_dtype)(to, from, nullptr, count);
}

}  // namespace devhal::detail
