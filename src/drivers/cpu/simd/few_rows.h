#pragma once

#include "drivers/cpu/simd/vector.h"

// A few rows of float32 times many lines of halves, as in a language model's decoding. Packing the
// halves would take longer than multiplying them, so they are widened in registers. Each result has
// one vector of running totals, so it does not depend on the tile that it is in.

namespace devhal::detail::cpu::DEVHAL_SIMD {

/// Asks for the lines of b in order, some way ahead of the multiplications and at their pace.
struct ReadAhead {
  const std::byte* next;
  std::int64_t step;  ///< For each cache line that is read.
};

template <class S, int kRows, int kLines>
[[gnu::always_inline]] inline void dot_tile(const Product& product, const float* a, const S* b,
                                            float* c, ReadAhead& ahead) {
  constexpr int kStep = kLanes<float>, kCacheLineHalves = 32;
  const std::int64_t depth = product.depth, a_line = product.a.line_stride,
                     b_line = product.b.line_stride;
  Vector<float> totals[kRows][kLines] = {};
  const auto add = [&](std::int64_t p) __attribute__((always_inline)) {
    Vector<float> weights[kLines];
#pragma GCC unroll 8
    for (int j = 0; j < kLines; ++j) weights[j] = load<kStep>(b + j * b_line + p);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      Vector<float> x = load<kStep>(a + i * a_line + p);
#if defined(__x86_64__)
      if constexpr (kRows > 1) asm("" : "+v"(x));  // GCC would load it again for each line.
#endif
#pragma GCC unroll 8
      for (int j = 0; j < kLines; ++j) totals[i][j] += x * weights[j];
    }
  };
  std::int64_t p = 0;
  for (; p + kCacheLineHalves <= depth; p += kCacheLineHalves) {
#pragma GCC unroll 8
    for (int j = 0; j < kLines; ++j, ahead.next += ahead.step) __builtin_prefetch(ahead.next, 0, 2);
#pragma GCC unroll 8
    for (int q = 0; q < kCacheLineHalves; q += kStep) add(p + q);
  }
  for (; p + kStep <= depth; p += kStep) add(p);
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < kLines; ++j)
      c[i * product.c_stride + j] = add_lanes<kStep, float>(totals[i][j]);
  }
  for (; p < depth; ++p) {
    for (int i = 0; i < kRows; ++i) {
      for (int j = 0; j < kLines; ++j)
        c[i * product.c_stride + j] += a[i * a_line + p] * load<1>(b + j * b_line + p);
    }
  }
}

template <class S, int kRows, int kLines>
[[gnu::noinline]] void dot_tiles(const Product& product, std::int64_t row, std::int64_t line,
                                 std::int64_t end, ReadAhead& shared) {
  const float* const a =
      reinterpret_cast<const float*>(product.a.data) + row * product.a.line_stride;
  float* const c = reinterpret_cast<float*>(product.c) + row * product.c_stride;
  const auto b = [&] {
    return reinterpret_cast<const S*>(product.b.data) + line * product.b.line_stride;
  };
  ReadAhead ahead = shared;
  for (; line + kLines <= end; line += kLines)
    dot_tile<S, kRows, kLines>(product, a, b(), c + line, ahead);
  for (; line < end; ++line) dot_tile<S, kRows, 1>(product, a, b(), c + line, ahead);
  shared = ahead;
}

template <class S>
void few_rows_loop(const Product& product) {
  // Each group of rows stays in the first cache while a band of lines passes.
  constexpr std::int64_t kRows = 4, kBand = kFewRowsBand;
  const std::int64_t rows = product.a.count, passes = (rows + kRows - 1) / kRows;
  const std::int64_t line_bytes = product.b.line_stride * 2;
  for (std::int64_t line = 0; line < product.b.count; line += kBand) {
    const std::int64_t end = std::min(line + kBand, product.b.count);
    ReadAhead ahead{product.b.data + (line + (passes == 1 ? 4 : kBand)) * line_bytes,
                    (64 + passes - 1) / passes};
    for (std::int64_t row = 0; row < rows; row += kRows) {
      switch (rows - row) {
        case 1: dot_tiles<S, 1, 4>(product, row, line, end, ahead); break;
        case 2: dot_tiles<S, 2, 4>(product, row, line, end, ahead); break;
        case 3: dot_tiles<S, 3, 3>(product, row, line, end, ahead); break;
        default: dot_tiles<S, kRows, 3>(product, row, line, end, ahead);
      }
    }
  }
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
