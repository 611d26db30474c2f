#include "drivers/cpu/simd/loops.h"

#include "drivers/cpu/simd/targets.h"

namespace devhal::detail::cpu {

std::span<const Loops* const> supported_loops() {
#if defined(__x86_64__)
  static constexpr std::array kAll = {&baseline::kLoops, &avx2::kLoops};
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  return std::span(kAll).first(has_avx2 ? 2 : 1);
#else
  static constexpr std::array kAll = {&baseline::kLoops};
  return kAll;
#endif
}

}  // namespace devhal::detail::cpu
