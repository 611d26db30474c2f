#pragma once

#include <chrono>
#include <cstdint>

namespace devhal::detail {

/// A time on the host's cheapest steady clock, never 0. Its rate is measured over each trace.
using Ticks = std::int64_t;

inline std::int64_t steady_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Whether the processor's counter runs at one rate on all cores.
extern const bool counter_is_steady;

inline Ticks ticks_now() {
#if defined(__x86_64__)
  if (counter_is_steady) return static_cast<Ticks>(__builtin_ia32_rdtsc());
#endif
  return steady_nanoseconds();
}

}  // namespace devhal::detail
