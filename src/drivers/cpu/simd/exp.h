#pragma once

#include "drivers/cpu/simd/vector.h"

namespace devhal::detail::cpu::DEVHAL_SIMD {

template <class T>
struct ExpConstants;

// The high part of ln 2 has so few bits that its multiples are exact. Beyond the bounds, the
// result is 0 or infinity.
template <>
struct ExpConstants<float> {
  using Bits = std::uint32_t;
  static constexpr int kDegree = 7;
  static constexpr float kLowest = -105, kHighest = 89;
  static constexpr float kLn2High = 0x1.62e4p-1F, kLn2Low = 0x1.7f7d1cp-20F;
};
template <>
struct ExpConstants<double> {
  using Bits = std::uint64_t;
  static constexpr int kDegree = 13;
  static constexpr double kLowest = -746, kHighest = 710;
  static constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
};

/// The Taylor series of exp from the term of degree `kTerm` on, divided by r to that power.
template <class T, int kTerm, std::int64_t kFactorial, class V>
[[gnu::always_inline]] inline V exp_series(V r) {
  constexpr auto kCoefficient = static_cast<T>(1.0 / kFactorial);
  if constexpr (kTerm == ExpConstants<T>::kDegree) {
    return kCoefficient - V{};
  } else {
    return exp_series<T, kTerm + 1, kFactorial*(kTerm + 1)>(r) * r + kCoefficient;
  }
}

/// exp(x) = 2^n exp(r), where n is x / ln 2 rounded.
template <class T, int N>
[[gnu::always_inline]] inline Vector<T, N> exponential(Vector<T, N> x) {
  using Constants = ExpConstants<T>;
  using Bits = typename Constants::Bits;
  using V = Vector<T, N>;
  constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  constexpr Bits kBias = std::numeric_limits<T>::max_exponent - 1;
  // Adding this leaves n, plus two exponent biases, in the low bits.
  constexpr auto kShifter = static_cast<T>((Bits{3} << (kFractionBits - 1)) + 2 * kBias);

  x = x < Constants::kLowest ? splat<T, N>(Constants::kLowest) : x;
  x = x > Constants::kHighest ? splat<T, N>(Constants::kHighest) : x;
  const V shifted = x * static_cast<T>(1.4426950408889634) + kShifter;
  const V n = shifted - kShifter;
  const V r = x - n * Constants::kLn2High - n * Constants::kLn2Low;

  // 2^n comes as two factors, so that results near overflow and subnormal ones are right.
  const auto both = bits_as<Vector<Bits, N>>(shifted);
  const auto first = both >> 1;
  return exp_series<T, 0, 1>(r) * bits_as<V>(first << kFractionBits) *
         bits_as<V>((both - first) << kFractionBits);
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
