#pragma once

#include "drivers/cpu/simd/targets.h"

namespace devhal::detail::cpu::DEVHAL_SIMD {

inline constexpr int kVectorBytes = DEVHAL_VECTOR_BYTES;

// Elements that C++ has no arithmetic for. A Bool is loaded as 0 or 1, whatever its byte.
enum class Bool : std::uint8_t {};
enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <class T>
inline constexpr bool kIsFloat = kIsHalf<T> || std::is_floating_point_v<T>;

/// What an element is in a register.
template <class T>
using Lane = std::conditional_t<kIsHalf<T>, float,
                                std::conditional_t<std::is_same_v<T, Bool>, std::uint8_t, T>>;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(Lane<T>);

template <class T, int N>
struct VectorOf {
  using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};

/// N lanes. One lane is a plain scalar, so that the same code serves for the ends of rows.
template <class T, int N = kLanes<T>>
using Vector = typename VectorOf<Lane<T>, N>::Type;

template <class To, class From>
[[gnu::always_inline]] inline To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class T, int N = kLanes<T>>
[[gnu::always_inline]] inline Vector<T, N> splat(Lane<T> value) {
  return static_cast<Vector<T, N>>(value - Vector<T, N>{});  // Unlike adding, this keeps -0.
}

template <class V>
[[gnu::always_inline]] inline auto is_number(V value) {
  return value == value;  // NOLINT(misc-redundant-expression): false for NaN.
}

// The vector forms of devhal/detail/half.h.

template <int N>
[[gnu::always_inline]] inline Vector<float, N> widen(Vector<std::uint16_t, N> half, Float16) {
#if defined(DEVHAL_F16C)
  // With a mask, since the plain form draws a false warning from GCC 12.
  if constexpr (N == 16) return _mm512_maskz_cvtph_ps(0xffff, bits_as<__m256i>(half));
  if constexpr (N == 8) return _mm256_cvtph_ps(bits_as<__m128i>(half));
  if constexpr (N == 4) return _mm_cvtph_ps(_mm_cvtsi64_si128(bits_as<long long>(half)));
#endif
  using Words = Vector<std::uint32_t, N>;
  const Words bits = __builtin_convertvector(half, Words);
  const Words magnitude = bits & 0x7fffU;
  const Words normal = (magnitude << 13) + (112U << 23);
  const auto small = bits_as<Words>(bits_as<Vector<float, N>>(normal + (1U << 23)) - 0x1p-14F);
  const Words wide = magnitude < 0x400U    ? small
                     : magnitude < 0x7c00U ? normal
                                           : normal | 0x7f800000U;
  return bits_as<Vector<float, N>>(wide | (bits & 0x8000U) << 16);
}

template <int N>
[[gnu::always_inline]] inline Vector<float, N> widen(Vector<std::uint16_t, N> half, BFloat16) {
#if defined(DEVHAL_F16C)
  if constexpr (N == 8) {
    // A load fills both halves of a register for free, so this is one instruction and not two.
    const __m256i places =
        _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7,  //
                         -1, -1, 8, 9, -1, -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15);
    return bits_as<__m256>(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bits_as<__m128i>(half)), places));
  }
#endif
  return bits_as<Vector<float, N>>(__builtin_convertvector(half, Vector<std::uint32_t, N>) << 16);
}

template <int N>
[[gnu::always_inline]] inline Vector<std::uint16_t, N> narrow(Vector<float, N> value, Float16) {
#if defined(DEVHAL_F16C)
  if constexpr (N == 8) {
    return bits_as<Vector<std::uint16_t, N>>(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
  }
#endif
  using Words = Vector<std::uint32_t, N>;
  const auto bits = bits_as<Words>(value);
  const Words magnitude = bits & 0x7fffffffU;
  const Words small = bits_as<Words>(bits_as<Vector<float, N>>(magnitude) + 0.5F) & 0x7ffU;
  Words half = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  half = magnitude < 113U << 23 ? small : half;
  half = magnitude >= 143U << 23 ? Words{} + 0x7c00U : half;
  half = magnitude > 0x7f800000U ? Words{} + 0x7e00U : half;
  return __builtin_convertvector(half | ((bits >> 16) & 0x8000U), Vector<std::uint16_t, N>);
}

template <int N>
[[gnu::always_inline]] inline Vector<std::uint16_t, N> narrow(Vector<float, N> value, BFloat16) {
  const auto bits = bits_as<Vector<std::uint32_t, N>>(value);
  const auto rounded = is_number(value) ? bits + 0x7fffU + ((bits >> 16) & 1U) : bits | 0x400000U;
  return __builtin_convertvector(rounded >> 16, Vector<std::uint16_t, N>);
}

/// Needs no more than the element's alignment.
template <int N, class T>
[[gnu::always_inline]] inline Vector<T, N> load(const T* from) {
  if constexpr (!kIsHalf<T>) {
    Vector<T, N> value;
    std::memcpy(&value, from, sizeof value);
    if constexpr (std::is_same_v<T, Bool>) value = value > 1 ? splat<T, N>(1) : value;
    return value;
  } else if constexpr (N > 1) {
    return widen<N>(load<N>(reinterpret_cast<const std::uint16_t*>(from)), T{});
  } else if constexpr (std::is_same_v<T, Float16>) {
    return from_float16(load<1>(reinterpret_cast<const std::uint16_t*>(from)));
  } else {
    return from_bfloat16(load<1>(reinterpret_cast<const std::uint16_t*>(from)));
  }
}

template <int N, class T>
[[gnu::always_inline]] inline void store(T* to, Vector<T, N> value) {
  if constexpr (!kIsHalf<T>) {
    std::memcpy(to, &value, sizeof value);
  } else if constexpr (N > 1) {
    store<N>(reinterpret_cast<std::uint16_t*>(to), narrow<N>(value, T{}));
  } else {
    store<1>(reinterpret_cast<std::uint16_t*>(to),
             std::is_same_v<T, Float16> ? to_float16(value) : to_bfloat16(value));
  }
}

template <int N, class T>
[[gnu::always_inline]] inline T add_lanes(Vector<T, N> vector) {
  if constexpr (N == 1) {
    return vector;
  } else {
    const auto halves = bits_as<std::array<T, N>>(vector);
    return add_lanes<N / 2, T>(load<N / 2>(halves.data()) + load<N / 2>(halves.data() + N / 2));
  }
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
