#include "base/ticks.h"

#if defined(__x86_64__)
#include <cpuid.h>

namespace devhal::detail {

const bool counter_is_steady = []() noexcept {
  constexpr unsigned kPowerManagement = 0x80000007;
  constexpr unsigned kInvariantCounter = 1U << 8;
  unsigned unused = 0;
  unsigned features = 0;
  __get_cpuid(kPowerManagement, &unused, &unused, &unused, &features);
  return (features & kInvariantCounter) != 0;
}();

}  // namespace devhal::detail
#endif
