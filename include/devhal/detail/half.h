#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

// Conversions of single float16 and bfloat16 values, as bit patterns. They round to nearest even.
// For the library and the front ends that ship with it; not a stable interface.

namespace devhal::detail {

inline float from_bfloat16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

inline std::uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded = bits + 0x7fffU + ((bits >> 16) & 1U);
  const bool nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return static_cast<std::uint16_t>((nan ? bits | 0x400000U : rounded) >> 16);
}

inline float from_float16(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  std::uint32_t wide = (magnitude << 13) + (112U << 23);  // The exponent biases differ by 112.
  if (magnitude >= 0x7c00U) wide |= 0x7f800000U;
  if (magnitude < 0x400U) {
    wide = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(wide | (std::uint32_t{bits} & 0x8000U) << 16);
}

inline std::uint16_t to_float16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  std::uint32_t narrow = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  if (magnitude < 113U << 23) {  // Subnormal: floats near 0.5 have the same spacing, 2^-24.
    narrow = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ffU;
  }
  if (magnitude >= 143U << 23) narrow = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  return static_cast<std::uint16_t>(narrow | ((bits >> 16) & 0x8000U));
}

/// Narrows to float with an odd last bit if inexact, so that narrowing further rounds only once.
inline float narrow_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (static_cast<double>(nearest) == value || std::isnan(value)) return nearest;
  auto bits = std::bit_cast<std::uint32_t>(nearest);
  if (std::fabs(static_cast<double>(nearest)) > std::fabs(value)) --bits;
  return std::bit_cast<float>(bits | 1U);
}

}  // namespace devhal::detail
