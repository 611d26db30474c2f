#include "drivers/cpu/simd/loops.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace devhal::detail::cpu {

#if defined(__x86_64__)

namespace {

std::size_t supported_count() {
  __builtin_cpu_init();
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  if (!f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 1;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return avx512 ? 3 : 2;
}

Loops avx512_loops() {
  Loops loops = avx2::kLoops;
  loops.name = "avx512";
  for (const DType dtype : kDTypes) {
    const std::size_t i = Loops::index(dtype);
    if (is_floating(dtype)) loops.products[i] = avx512::kFloatProducts[i];
  }
  return loops;
}

}  // namespace

std::span<const Loops* const> supported_loops() {
  static const Loops widest = avx512_loops();
  static constexpr std::array kAll = {&baseline::kLoops, &avx2::kLoops, &widest};
  static const std::size_t count = supported_count();
  return std::span(kAll).first(count);
}

#else

std::span<const Loops* const> supported_loops() {
  static constexpr std::array kAll = {&baseline::kLoops};
  return kAll;
}

#endif

}  // namespace devhal::detail::cpu
