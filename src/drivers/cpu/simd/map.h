#pragma once

#include "drivers/cpu/simd/exp.h"
#include "drivers/cpu/simd/vector.h"

namespace devhal::detail::cpu::DEVHAL_SIMD {

/// Integers come unsigned, so that they wrap, except for relu and maximum.
template <Op kOp, class T, int N>
[[gnu::always_inline]] inline Vector<T, N> apply(Vector<T, N> a, [[maybe_unused]] Vector<T, N> b) {
  using V = Vector<T, N>;
  if constexpr (kOp == Op::cast) {
    return a;
  } else if constexpr (kOp == Op::neg) {
    return static_cast<V>(-a);
  } else if constexpr (kOp == Op::abs && kIsFloat<T>) {
    using Bits = typename ExpConstants<Lane<T>>::Bits;
    return bits_as<V>(bits_as<Vector<Bits, N>>(a) & (~Bits{0} >> 1));
  } else if constexpr (kOp == Op::abs) {
    return bits_as<Vector<std::make_signed_t<T>, N>>(a) < 0 ? static_cast<V>(-a) : a;
  } else if constexpr (kOp == Op::exp) {
    return exponential<Lane<T>, N>(a);
  } else if constexpr (kOp == Op::relu) {
    return a <= 0 ? V{} : a;
  } else if constexpr (kOp == Op::add) {
    return static_cast<V>(a + b);
  } else if constexpr (kOp == Op::sub) {
    return static_cast<V>(a - b);
  } else if constexpr (kOp == Op::mul) {
    return static_cast<V>(a * b);
  } else if constexpr (kOp == Op::div) {
    return a / b;
  } else if constexpr (kIsFloat<T>) {
    const V larger = a > b ? a : b;
    return is_number(a) ? larger : a;
  } else {
    return a > b ? a : b;
  }
}

/// Does as many steps of N lanes as fit, starting at `i`, and returns where it stopped.
template <Op kOp, Still kStill, int N, class T>
[[gnu::always_inline]] inline std::int64_t map_steps(T* out, const T* a, const T* b, std::int64_t i,
                                                     std::int64_t count) {
  Vector<T, N> x{}, y{};
  if constexpr (kStill == Still::a) x = splat<T, N>(load<1>(a));
  if constexpr (kStill == Still::b) y = splat<T, N>(load<1>(b));
  for (; i + N <= count; i += N) {
    if constexpr (kStill != Still::a) x = load<N>(a + i);
    if constexpr (kStill != Still::b && input_count(kOp) == 2) y = load<N>(b + i);
    store<N>(out + i, apply<kOp, T, N>(x, y));
  }
  return i;
}

template <Op kOp, class T, Still kStill>
void map_loop(void* to, const void* first, const void* second, std::int64_t count) {
  auto* out = static_cast<T*>(to);
  const auto* a = static_cast<const T*>(first);
  const auto* b = static_cast<const T*>(second);
  const std::int64_t done = map_steps<kOp, kStill, kLanes<T>>(out, a, b, 0, count);
  map_steps<kOp, kStill, 1>(out, a, b, done, count);
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
