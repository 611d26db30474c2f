#pragma once

#include "drivers/cpu/simd/vector.h"

namespace devhal::detail::cpu::DEVHAL_SIMD {

/// A tile's totals, one row of its panel and an element of a must all fit in registers.
inline constexpr int kTileVectors = DEVHAL_VECTOR_REGISTERS / 8;

template <class T>
inline constexpr int kPanel = kTileVectors * kLanes<T>;

template <class T, class V>
[[gnu::always_inline]] inline V plus(V a, V b) {
  if constexpr (std::is_same_v<T, Bool>) {
    return a | b;
  } else {
    return a + b;
  }
}

template <class T, class V>
[[gnu::always_inline]] inline V multiply_add(V a, V b, V total) {
  if constexpr (std::is_same_v<T, Bool>) {
    return total | (a & b);
  } else {
    return total + a * b;
  }
}

/// The tile of `kRows` by `kVectors` whose corner is at `a`, `b` and `c`. On the way it prefetches
/// the two lines of a that are `ahead` elements further on.
template <class T, int kRows, int kVectors>
[[gnu::always_inline]] inline void tile(const Product& product, const T* a, const T* b, T* c,
                                        std::int64_t c_stride, std::array<std::int64_t, 2> ahead) {
  constexpr int kStep = kLanes<T>;
  const std::int64_t a_line = product.a.line_stride, a_step = product.a.depth_stride;
  const std::int64_t b_step = product.b.depth_stride;
  const bool accumulate = product.accumulate;
  Vector<T> totals[kRows][kVectors] = {};
#pragma GCC unroll 2
  for (std::int64_t p = product.depth; p > 0; --p, a += a_step, b += b_step) {
    if constexpr (kRows == kTileRows && kVectors > 1) {
      __builtin_prefetch(a + ahead[0], 0, 2);
      std::swap(ahead[0], ahead[1]);
    }
    // A short strip waits for b rather than for the multipliers.
    if constexpr (kRows < kTileRows && kVectors > 1) __builtin_prefetch(b + 4 * kPanel<T>);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Vector<T> x = splat<T>(load<1>(a + i * a_line));
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        totals[i][j] = multiply_add<T>(x, load<kStep>(b + j * kStep), totals[i][j]);
      }
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i, c += c_stride) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      if (accumulate) totals[i][j] = plus<T>(load<kStep>(c + j * kStep), totals[i][j]);
      store<kStep>(c + j * kStep, totals[i][j]);
    }
  }
}

/// Copies fewer elements than a vector has, without the cost of a call.
template <int N, class T>
[[gnu::always_inline]] inline void copy_few(T* to, const T* from, std::int64_t count) {
  if constexpr (N > 0) {
    const std::int64_t part = count & N;
    if (part != 0) std::memcpy(to, from, N * sizeof(T));
    copy_few<N / 2>(to + part, from + part, count);
  }
}

/// The last `columns` of a strip, which are fewer than a panel.
template <class T, int kRows>
[[gnu::noinline]] void strip_end(const Product& product, const T* a, const T* b, T* c,
                                 std::int64_t columns) {
  constexpr int kStep = kLanes<T>;
  const std::int64_t stride = product.c_stride;
  // One vector alone would leave multipliers idle.
  if constexpr (kTileVectors > 2) {
    if (columns >= 2 * kStep) {
      const bool three = columns >= 3 * kStep;
      three ? tile<T, kRows, 3>(product, a, b, c, stride, {})
            : tile<T, kRows, 2>(product, a, b, c, stride, {});
      const std::int64_t done = (three ? 3 : 2) * kStep;
      columns -= done, b += done, c += done;
    }
  }
  for (; columns > 0; columns -= kStep, b += kStep, c += kStep) {
    const bool whole = columns >= kStep;
    T spare[kRows][kStep];
    if (!whole && product.accumulate) {
      std::memset(spare, 0, sizeof spare);
#pragma GCC unroll 1
      for (int i = 0; i < kRows; ++i) copy_few<kStep / 2>(spare[i], c + i * stride, columns);
    }
    tile<T, kRows, 1>(product, a, b, whole ? c : spare[0], whole ? stride : kStep, {});
    if (whole) continue;
#pragma GCC unroll 1
    for (int i = 0; i < kRows; ++i) copy_few<kStep / 2>(c + i * stride, spare[i], columns);
  }
}

/// `kRows` rows of c. Their lines of a stay in the first cache, and the panels stream past.
template <class T, int kRows>
[[gnu::noinline]] void strip(const Product& product, const T* a, T* c) {
  constexpr std::int64_t kLine = 64 / sizeof(T);
  const auto* b = reinterpret_cast<const T*>(product.b.data);
  const bool deep = product.depth >= 128;
  std::int64_t columns = product.b.count;
  for (std::int64_t next = kRows; columns >= kPanel<T>; columns -= kPanel<T>) {
    for (int i = 0; deep && i < kRows; ++i) {
      for (std::int64_t j = 0; j < kPanel<T>; j += kLine) {
        __builtin_prefetch(c + i * product.c_stride + j);
      }
    }
    // Each of the first tiles fetches two lines of the next strip.
    const std::int64_t apart = next < 2 * kRows ? product.a.line_stride : 0;
    tile<T, kRows, kTileVectors>(product, a, b, c, product.c_stride,
                                 {next * apart, (next + 1) * apart});
    next += 2;
    b += product.b.line_stride;
    c += kPanel<T>;
  }
  if (columns > 0) strip_end<T, kRows>(product, a, b, c, columns);
}

template <class T>
void tiles_loop(const Product& product) {
  const auto* a = reinterpret_cast<const T*>(product.a.data);
  auto* c = reinterpret_cast<T*>(product.c);
  for (std::int64_t left = product.a.count; left > 0;) {
    int rows =
        left >= kTileRows ? kTileRows : static_cast<int>(std::bit_floor<std::uint64_t>(left));
    if (left == 8) rows = 4;  // Two rows alone would leave multipliers idle.
    switch (rows) {
      case 1: strip<T, 1>(product, a, c); break;
      case 2: strip<T, 2>(product, a, c); break;
      case 4: strip<T, 4>(product, a, c); break;
      default: strip<T, kTileRows>(product, a, c);
    }
    left -= rows;
    a += rows * product.a.line_stride;
    c += rows * product.c_stride;
  }
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
