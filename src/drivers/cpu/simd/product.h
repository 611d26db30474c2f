#pragma once

#include "drivers/cpu/simd/vector.h"

namespace devhal::detail::cpu::DEVHAL_SIMD {

// A tile's totals, a row of b and an element of a must all fit in the vector registers.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 2;

template <class T, class V>
[[gnu::always_inline]] inline V plus(V a, V b) {
  if constexpr (std::is_same_v<T, Bool>) {
    return a | b;
  } else {
    return a + b;
  }
}

template <class T, class V>
[[gnu::always_inline]] inline V times(V a, V b) {
  if constexpr (std::is_same_v<T, Bool>) {
    return a & b;
  } else {
    return a * b;
  }
}

template <class T, int kRows, int kVectors>
[[gnu::noinline]] void tile(const Strip& strip, const T* b, T* c, std::int64_t c_stride,
                            bool accumulate) {
  constexpr int kStep = kLanes<T>;
  const auto* a = static_cast<const T*>(strip.a);
  const std::int64_t a_row = strip.a_row_stride, a_step = strip.a_depth_stride;
  const std::int64_t b_step = strip.b_depth_stride;
  Vector<T> totals[kRows][kVectors] = {};
  for (std::int64_t p = strip.depth; p > 0; --p, a += a_step, b += b_step) {
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      const Vector<T> x = splat<T>(load<1>(a + i * a_row));
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        totals[i][j] = plus<T>(totals[i][j], times<T>(x, load<kStep>(b + j * kStep)));
      }
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      T* to = c + i * c_stride + j * kStep;
      store<kStep>(to, accumulate ? plus<T>(load<kStep>(to), totals[i][j]) : totals[i][j]);
    }
  }
}

template <class T, int kRows = kTileRows>
void strip_loop(const Strip& strip) {
  if constexpr (kRows > 1) {
    if (strip.rows < kRows) return strip_loop<T, kRows - 1>(strip);
  }
  constexpr int kColumns = kTileVectors * kLanes<T>;
  const auto* b = static_cast<const T*>(strip.b);
  auto* c = static_cast<T*>(strip.c);
  for (std::int64_t j = 0; j < strip.columns; j += kColumns, b += strip.b_panel_stride) {
    tile<T, kRows, kTileVectors>(strip, b, c + j, strip.c_row_stride, strip.accumulate);
  }
}

template <class T>
constexpr ProductLoops product_loops() {
  return {kTileRows, kTileVectors * kLanes<T>, strip_loop<T>};
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
