#pragma once

#include "drivers/cpu/simd/vector.h"

// The loops between plain types are left to the compiler's vectoriser.

namespace devhal::detail::cpu::DEVHAL_SIMD {

template <std::signed_integral Integer, class Float>
[[gnu::always_inline]] inline Integer saturate(Float value) {
  constexpr auto kLowest = static_cast<Float>(std::numeric_limits<Integer>::min());
  if constexpr (sizeof(Integer) == 8) {  // Not vectorised, so a branch is the cheapest.
    if (__builtin_fabs(value) < -kLowest) return static_cast<Integer>(value);
  }
  const Float floored = value < kLowest ? kLowest : value;
  const auto whole = static_cast<Integer>(floored < -kLowest ? floored : Float{0});
  return value >= -kLowest ? std::numeric_limits<Integer>::max() : whole;
}

template <std::unsigned_integral Integer, class Float>
[[gnu::always_inline]] inline Integer saturate(Float value) {
  constexpr Integer kMost = std::numeric_limits<Integer>::max();
  constexpr Float kBeyond = 2 * static_cast<Float>((kMost >> 1) + 1);
  const auto whole = static_cast<Integer>(value > 0 && value < kBeyond ? value : Float{0});
  return value >= kBeyond ? kMost : whole;
}

template <class To, class From>
[[gnu::always_inline]] inline Lane<To> convert(From value) {
  if constexpr (std::is_same_v<To, Bool>) {
    return value != 0;
  } else if constexpr (kIsHalf<To> && std::is_integral_v<From> && sizeof(From) == 8) {
    // Low bits that a double may lack only say whether the value is inexact.
    const bool large = __builtin_fabs(static_cast<double>(value)) >= 0x1p53;
    const From sticky = large && (value & 0xfff) != 0 ? (value & ~From{0xfff}) | 0x800 : value;
    return narrow_to_odd(static_cast<double>(sticky));
  } else if constexpr (kIsHalf<To> && sizeof(From) >= 4) {
    return narrow_to_odd(static_cast<double>(value));
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    return static_cast<To>(saturate<std::conditional_t<sizeof(To) >= 4, To, std::int32_t>>(value));
  } else {
    return static_cast<Lane<To>>(value);  // NOLINT(bugprone-signed-char-misuse): it is a number.
  }
}

template <std::size_t kWidth>
void copy_loop(void* to, const void* from, const void* /*unused*/, std::int64_t count) {
  if (to != from) std::memcpy(to, from, static_cast<std::size_t>(count) * kWidth);
}

/// Between float and a half type.
template <class To, class From>
[[gnu::noinline]] void resize_floats(To* out, const From* in, std::int64_t count) {
  constexpr int kStep = kLanes<float>;
  std::int64_t i = 0;
  for (; i + kStep <= count; i += kStep) store<kStep>(out + i, load<kStep>(in + i));
  for (; i < count; ++i) store<1>(out + i, load<1>(in + i));
}

template <class To, class From>
[[gnu::noinline]] void convert_all(Lane<To>* out, const From* in, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) store<1>(out + i, convert<To>(load<1>(in + i)));
}

template <class To, class From>
void cast_loop(void* to, const void* from, const void* /*unused*/, std::int64_t count) {
  auto* out = static_cast<To*>(to);
  const auto* in = static_cast<const From*>(from);
  if constexpr (!kIsHalf<To> && !kIsHalf<From>) {
    convert_all<To>(static_cast<Lane<To>*>(to), in, count);
  } else if constexpr (std::is_same_v<To, float> || std::is_same_v<From, float>) {
    resize_floats(out, in, count);
  } else {
    constexpr std::int64_t kBlock = 256;
    std::array<float, kBlock> floats;
    for (std::int64_t i = 0; i < count; i += kBlock) {
      const std::int64_t size = std::min(kBlock, count - i);
      if constexpr (kIsHalf<From>) {
        resize_floats(floats.data(), in + i, size);
      } else {
        convert_all<Float16>(floats.data(), in + i, size);
      }
      cast_loop<To, float>(out + i, floats.data(), nullptr, size);
    }
  }
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
