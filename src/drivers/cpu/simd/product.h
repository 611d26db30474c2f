#pragma once

#include "drivers/cpu/simd/few_rows.h"
#include "drivers/cpu/simd/tile.h"

// What feeds the tiles, and what replaces them for matrix-vector shapes. `S` is the type in
// memory; integers come unsigned, so that they wrap.

namespace devhal::detail::cpu::DEVHAL_SIMD {

template <class S>
using Wide = std::conditional_t<std::is_same_v<S, std::uint8_t>, std::uint32_t,
                                std::conditional_t<kIsHalf<S>, float, S>>;

template <int N, class S>
[[gnu::always_inline]] inline Vector<Wide<S>, N> load_wide(const S* from) {
  if constexpr (N > 1 && std::is_same_v<S, std::uint8_t>) {
    return __builtin_convertvector(load<N>(from), Vector<Wide<S>, N>);
  } else {
    return load<N>(from);
  }
}

/// In each pair of runs of `kRun` lanes: the first run of `a` and then that of `b`, or with
/// `kSecond`, their second runs.
template <int kRun, bool kSecond, class V, int... kLane>
[[gnu::always_inline]] inline V zip(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
  constexpr int kOther = sizeof...(kLane) - kRun, kSkip = kSecond ? kRun : 0;
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (kLane + kSkip + ((kLane & kRun) != 0 ? kOther : 0))...);
#else
  return __builtin_shuffle(
      a, b, decltype(a < b){(kLane + kSkip + ((kLane & kRun) != 0 ? kOther : 0))...});
#endif
}

template <int N, int kRun = N / 2, class V>
[[gnu::always_inline]] inline void transpose(V (&rows)[N]) {
  constexpr std::make_integer_sequence<int, N> kAll;
#pragma GCC unroll 16
  for (int i = 0; i < N; ++i) {
    if ((i & kRun) != 0) continue;
    const V first = zip<kRun, false>(rows[i], rows[i + kRun], kAll);
    rows[i + kRun] = zip<kRun, true>(rows[i], rows[i + kRun], kAll);
    rows[i] = first;
  }
  if constexpr (kRun > 1) transpose<N, kRun / 2>(rows);
}

/// Packs `count` lines that each run along memory, in squares of N and then of smaller sizes.
template <int N, class S>
void pack_transposed(Wide<S>* to, const S* from, std::int64_t stride, std::int64_t count,
                     std::int64_t depth) {
  constexpr int kWidth = kPanel<Wide<S>>;
  const std::int64_t lines = count / N * N, reach = depth / N * N;
  for (std::int64_t j = 0; j < lines; j += N) {
    for (std::int64_t p = 0; p < reach; p += N) {
      Vector<Wide<S>, N> square[N];
      const S* line = from + j * stride + p;
#pragma GCC unroll 16
      for (int i = 0; i < N; ++i, line += stride) {
        square[i] = load_wide<N>(line);
      }
      if constexpr (N > 1) transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < N; ++i) store<N>(to + (p + i) * kWidth + j, square[i]);
    }
  }
  if constexpr (N > 1) {
    constexpr int kLess = N > 4 ? 4 : 1;
    if (reach < depth) {
      pack_transposed<kLess>(to + reach * kWidth, from + reach, stride, lines, depth - reach);
    }
    if (lines < count) {
      pack_transposed<kLess>(to + lines, from + lines * stride, stride, count - lines, depth);
    }
  }
}

template <class S>
void pack_loop(std::byte* panels, const Lines& lines, std::int64_t depth) {
  using T = Wide<S>;
  constexpr int kStep = kLanes<T>, kWidth = kPanel<T>;
  const auto* from = reinterpret_cast<const S*>(lines.data);
  const std::int64_t count = lines.count, across = lines.line_stride, along = lines.depth_stride;
  const auto place = [&](std::int64_t line, std::int64_t p) {
    return reinterpret_cast<T*>(panels) + (line / kWidth * depth + p) * kWidth + line % kWidth;
  };

  const std::int64_t whole = count / kStep * kStep;
  if (whole < count) {
    T* to = place(whole, 0);
    for (std::int64_t p = 0; p < depth; ++p) store<kStep>(to + p * kWidth, Vector<T>{});
  }
  if (across != 1) {
    for (std::int64_t j = 0; j < count; j += kWidth) {
      pack_transposed<(kIsFloat<S> ? kStep : 1)>(place(j, 0), from + j * across, across,
                                                 std::min<std::int64_t>(kWidth, count - j), depth);
    }
    return;
  }
  // Eight rows at a time are few enough for the prefetcher, and fill whole lines of a panel.
  for (std::int64_t first = 0; first < depth; first += 8) {
    const std::int64_t rows = std::min<std::int64_t>(8, depth - first);
    for (std::int64_t j = 0; j < whole; j += kStep) {
      T* to = place(j, first);
      const S* row = from + first * along + j;
      for (std::int64_t p = 0; p < rows; ++p, row += along) {
        __builtin_prefetch(row + 8 * along);
        store<kStep>(to + p * kWidth, load_wide<kStep>(row));
      }
    }
  }
  for (std::int64_t j = whole; j < count; ++j) {
    T* to = place(j, 0);
    for (std::int64_t p = 0; p < depth; ++p) {
      store<1>(to + p * kWidth, load_wide<1>(from + j + p * along));
    }
  }
}

template <class S>
void pack_strips_loop(std::byte* strips, const Lines& lines, std::int64_t depth) {
  constexpr int kStep = kLanes<Wide<S>>;
  auto* to = reinterpret_cast<Wide<S>*>(strips);
  const auto* from = reinterpret_cast<const S*>(lines.data);
  const std::int64_t count = lines.count, across = lines.line_stride, along = lines.depth_stride;
  if (along == 1) {
    for (std::int64_t i = 0; i < count; ++i, from += across, to += depth) {
      std::int64_t p = 0;
      for (; p + kStep <= depth; p += kStep) {
        __builtin_prefetch(from + 2 * across + p);
        store<kStep>(to + p, load_wide<kStep>(from + p));
      }
      for (; p < depth; ++p) store<1>(to + p, load_wide<1>(from + p));
    }
    return;
  }
  constexpr int kMove = std::min(kStep, 4);
  for (std::int64_t p = 0; p < depth; ++p, from += along, to += kTileRows) {
    std::int64_t i = 0;
    for (; i + kTileRows <= count; i += kTileRows) {
      __builtin_prefetch(from + 8 * along + i);
      for (const int j : {0, std::min(kMove, kTileRows - kMove), kTileRows - kMove}) {
        store<kMove>(to + i * depth + j, load_wide<kMove>(from + i + j));
      }
    }
    for (int j = 0; i + j < count; ++j) store<1>(to + i * depth + j, load_wide<1>(from + i + j));
  }
}

/// The dot products of `kLines` lines, `stride` apart, with one other. Results are `c_step` apart.
template <class S, int kLines>
[[gnu::always_inline]] inline void dots(const S* lines, std::int64_t stride, const S* other,
                                        std::int64_t depth, Wide<S>* c, std::int64_t c_step,
                                        bool accumulate) {
  using T = Wide<S>;
  constexpr int kStep = kLanes<T>;
  Lane<T> totals[kLines] = {};
  std::int64_t p = 0;
  if (depth >= kStep) {
    Vector<T> even[kLines] = {}, odd[kLines] = {};
    for (; p + 2 * kStep <= depth; p += 2 * kStep) {
#pragma GCC unroll 4
      for (int i = 0; i < kLines; ++i) {
        const S* line = lines + i * stride + p;
        __builtin_prefetch(reinterpret_cast<const std::byte*>(line) + 512);
        even[i] = multiply_add<T>(load_wide<kStep>(line), load_wide<kStep>(other + p), even[i]);
        odd[i] = multiply_add<T>(load_wide<kStep>(line + kStep),
                                 load_wide<kStep>(other + p + kStep), odd[i]);
      }
    }
    const bool one_more = p + kStep <= depth;
#pragma GCC unroll 4
    for (int i = 0; i < kLines; ++i) {
      if (one_more) {
        even[i] = multiply_add<T>(load_wide<kStep>(lines + i * stride + p),
                                  load_wide<kStep>(other + p), even[i]);
      }
      totals[i] = add_lanes<kStep, Lane<T>>(plus<T>(even[i], odd[i]));
      if constexpr (std::is_same_v<T, Bool>) totals[i] = totals[i] != 0;
    }
    if (one_more) p += kStep;
  }
  for (; p < depth; ++p) {
#pragma GCC unroll 4
    for (int i = 0; i < kLines; ++i) {
      totals[i] =
          multiply_add<T>(load_wide<1>(lines + i * stride + p), load_wide<1>(other + p), totals[i]);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kLines; ++i, c += c_step) {
    store<1>(c, accumulate ? plus<T>(load<1>(c), totals[i]) : totals[i]);
  }
}

template <class S>
void dots_loop(const Product& product) {
  const bool tall = product.a.count >= product.b.count;
  const Lines many = tall ? product.a : product.b, few = tall ? product.b : product.a;
  const std::int64_t c_many = tall ? product.c_stride : 1, c_few = tall ? 1 : product.c_stride;
  const std::int64_t run = many.count / 4;  // See `Runs`.
  for (std::int64_t i = 0; i < many.count; i = i + 1 == run ? 4 * run : i + 1) {
    const bool four = i < run;
    const S* lines = reinterpret_cast<const S*>(many.data) + i * many.line_stride;
    for (std::int64_t j = 0; j < few.count; ++j) {
      const S* other = reinterpret_cast<const S*>(few.data) + j * few.line_stride;
      auto* c = reinterpret_cast<Wide<S>*>(product.c) + i * c_many + j * c_few;
      if (four) {
        dots<S, 4>(lines, run * many.line_stride, other, product.depth, c, run * c_many,
                   product.accumulate);
      } else {
        dots<S, 1>(lines, 0, other, product.depth, c, 0, product.accumulate);
      }
    }
  }
}

template <class S>
constexpr ProductLoops product_loops() {
  ProductLoops loops{kLanes<Wide<S>>,     kPanel<Wide<S>>, pack_loop<S>, pack_strips_loop<S>,
                     tiles_loop<Wide<S>>, dots_loop<S>,    nullptr};
  if constexpr (kIsHalf<S>) loops.few_rows = few_rows_loop<S>;
  return loops;
}

/// The entries of other dtypes are empty.
constexpr PerDType<ProductLoops> float_products() {
  PerDType<ProductLoops> products{};
  products[Loops::index(DType::float16)] = product_loops<Float16>();
  products[Loops::index(DType::bfloat16)] = product_loops<BFloat16>();
  products[Loops::index(DType::float32)] = product_loops<float>();
  products[Loops::index(DType::float64)] = product_loops<double>();
  return products;
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
