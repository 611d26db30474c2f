#pragma once

#include "drivers/cpu/simd/vector.h"

// A few rows of float32 times many lines of halves, as in a language model's decoding. Packing the
// halves would take longer than multiplying them, so they are widened in registers. Each result has
// one vector of running totals, so it does not depend on the tile that it is in.
//
// The processors' bfloat16 dot products are not used: they flush subnormals, and would round a
// float32 operand.

namespace devhal::detail::cpu::DEVHAL_SIMD {

/// A tile takes one line from each of several long runs of lines. A core reads those a third faster
/// than one run, since its prefetchers follow each.
struct Runs {
  std::int64_t length;
  const std::byte*
      ahead;          ///< What the first run asks for next, at the pace of the multiplications.
  std::int64_t step;  ///< For each cache line that is read.
};

template <class S, int kRows, int kLines>
[[gnu::always_inline]] inline void dot_tile(const Product& product, const float* a, const S* b,
                                            float* c, Runs& runs) {
  constexpr int kStep = kLanes<float>, kCacheLineHalves = 32;
  const std::int64_t depth = product.depth, a_line = product.a.line_stride,
                     b_line = runs.length * product.b.line_stride;
  Vector<float> totals[kRows][kLines] = {};
  const auto add = [&](std::int64_t p) __attribute__((always_inline)) {
    Vector<float> weights[kLines];
#pragma GCC unroll 8
    for (int j = 0; j < kLines; ++j) weights[j] = load<kStep>(b + j * b_line + p);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      Vector<float> x = load<kStep>(a + i * a_line + p);
#if defined(__x86_64__) && !defined(__clang__)
      if constexpr (kRows > 1) asm("" : "+v"(x));  // GCC would load it again for each line.
#endif
#pragma GCC unroll 8
      for (int j = 0; j < kLines; ++j) totals[i][j] += x * weights[j];
    }
  };
  std::int64_t p = 0;
  for (; p + kCacheLineHalves <= depth; p += kCacheLineHalves) {
#pragma GCC unroll 8
    for (int j = 0; j < kLines; ++j) __builtin_prefetch(runs.ahead + j * b_line * 2);
    runs.ahead += runs.step;
#pragma GCC unroll 8
    for (int q = 0; q < kCacheLineHalves; q += kStep) add(p + q);
  }
  for (; p + kStep <= depth; p += kStep) add(p);
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < kLines; ++j)
      c[i * product.c_stride + j * runs.length] = add_lanes<kStep, float>(totals[i][j]);
  }
  for (; p < depth; ++p) {
    for (int i = 0; i < kRows; ++i) {
      for (int j = 0; j < kLines; ++j)
        c[i * product.c_stride + j * runs.length] +=
            a[i * a_line + p] * load<1>(b + j * b_line + p);
    }
  }
}

/// The tiles that begin at the lines from `line` to `end`.
template <class S, int kRows, int kLines>
[[gnu::noinline]] void dot_tiles(const Product& product, std::int64_t row, std::int64_t line,
                                 std::int64_t end, Runs& shared) {
  const float* const a =
      reinterpret_cast<const float*>(product.a.data) + row * product.a.line_stride;
  const S* const b = reinterpret_cast<const S*>(product.b.data);
  float* const c = reinterpret_cast<float*>(product.c) + row * product.c_stride;
  Runs runs = shared;
  for (; line < end; ++line)
    dot_tile<S, kRows, kLines>(product, a, b + line * product.b.line_stride, c + line, runs);
  shared = runs;
}

/// Cuts the lines from `first` on into `kLines` runs of `length`.
template <class S, int kLines>
void dot_runs(const Product& product, std::int64_t first, std::int64_t length) {
  // Each group of rows stays in the first cache while a band of tiles passes.
  constexpr std::int64_t kRows = 4, kBand = 4, kLeastAhead = 384;
  const std::int64_t rows = product.a.count, passes = (rows + kRows - 1) / kRows;
  const std::int64_t line_bytes = product.b.line_stride * 2;
  for (std::int64_t line = first; line < first + length; line += kBand) {
    const std::int64_t end = std::min(line + kBand, first + length);
    const std::int64_t ahead = passes == 1 ? kLeastAhead : kBand * line_bytes;
    Runs runs{length, product.b.data + line * line_bytes + ahead, (64 + passes - 1) / passes};
    for (std::int64_t row = 0; row < rows; row += kRows) {
      switch (rows - row) {
        case 1: dot_tiles<S, 1, kLines>(product, row, line, end, runs); break;
        case 2: dot_tiles<S, 2, kLines>(product, row, line, end, runs); break;
        case 3: dot_tiles<S, 3, kLines>(product, row, line, end, runs); break;
        default: dot_tiles<S, kRows, kLines>(product, row, line, end, runs);
      }
    }
  }
}

template <class S>
void few_rows_loop(const Product& product) {
  const std::int64_t lines = product.b.count, runs = product.a.count <= 2 ? 4 : 3;  // By registers.
  runs == 4 ? dot_runs<S, 4>(product, 0, lines / runs) : dot_runs<S, 3>(product, 0, lines / runs);
  dot_runs<S, 1>(product, lines / runs * runs, lines % runs);
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
