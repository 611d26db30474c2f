#pragma once

#include "drivers/cpu/simd/vector.h"

namespace devhal::detail::cpu::DEVHAL_SIMD {

template <class T>
using Total = std::conditional_t<kIsFloat<T>, Lane<T>, std::uint64_t>;

/// Integer sums may be reordered, so the compiler vectorises those by itself.
template <class T>
inline constexpr int kSumLanes = kIsFloat<T> ? kLanes<T> : 1;

/// Adds `kRows` rows as a tree.
template <int kRows, int N, class T>
[[gnu::always_inline]] inline Vector<Total<T>, N> add_rows(const T* in, std::int64_t stride) {
  if constexpr (kRows == 1) {
    return static_cast<Vector<Total<T>, N>>(load<N>(in));
  } else {
    return add_rows<kRows / 2, N>(in, stride) +
           add_rows<kRows / 2, N>(in + kRows / 2 * stride, stride);
  }
}

template <int kRows, class T>
[[gnu::always_inline]] inline void accumulate_rows(Total<T>* __restrict out, const T* __restrict in,
                                                   std::int64_t columns, std::int64_t stride) {
  constexpr int kStep = kSumLanes<T>;
  std::int64_t j = 0;
  for (; j + kStep <= columns; j += kStep) {
    store<kStep>(out + j, load<kStep>(out + j) + add_rows<kRows, kStep>(in + j, stride));
  }
  for (; j < columns; ++j) out[j] += add_rows<kRows, 1>(in + j, stride);
}

template <class T>
[[gnu::noinline]] void accumulate_columns(Total<T>* out, const T* in, std::int64_t rows,
                                          std::int64_t columns, std::int64_t stride) {
  constexpr int kRows = kIsFloat<T> ? 8 : 2;
  std::int64_t i = 0;
  for (; i + kRows <= rows; i += kRows) {
    accumulate_rows<kRows>(out, in + i * stride, columns, stride);
  }
  for (; i < rows; ++i) accumulate_rows<1>(out, in + i * stride, columns, stride);
}

template <class T>
[[gnu::always_inline]] inline Total<T> sum_row(const T* in, std::int64_t count) {
  Total<T> total = 0;
  std::int64_t i = 0;
  if constexpr (kIsFloat<T>) {
    constexpr int kStep = kLanes<T>;
    if (count >= kStep) {
      Vector<T> lanes{};
      for (; i + 8 * kStep <= count; i += 8 * kStep) lanes += add_rows<8, kStep>(in + i, kStep);
      for (; i + kStep <= count; i += kStep) lanes += load<kStep>(in + i);
      total = add_lanes<kStep, Total<T>>(lanes);
    }
  }
  for (; i < count; ++i) total += add_rows<1, 1>(in + i, 0);
  return total;
}

template <class T>
void sum_loop(void* to, const void* from, std::int64_t count, std::int64_t rows,
              std::int64_t columns, std::int64_t stride) {
  auto* out = static_cast<Total<T>*>(to);
  const auto* in = static_cast<const T*>(from);
  if (stride == 1) {
    for (std::int64_t i = 0; i < count; ++i) out[i] = sum_row(in + i * rows, rows);
    return;
  }
  // Narrow rows are read 32 at a time, as one wide row.
  constexpr std::int64_t kFold = 32;
  const std::int64_t folds = stride < kNarrowSum && rows >= 2 * kFold ? rows / kFold : 0;
  std::memset(out, 0, static_cast<std::size_t>(count * columns) * sizeof *out);
  for (; count > 0; --count, in += rows * stride, out += columns) {
    if (folds > 0) {
      std::array<Total<T>, kFold * kNarrowSum> wide;
      std::memset(wide.data(), 0, static_cast<std::size_t>(kFold * stride) * sizeof *out);
      accumulate_columns(wide.data(), in, folds, kFold * stride, kFold * stride);
      accumulate_columns(out, wide.data(), kFold, columns, stride);
    }
    accumulate_columns(out, in + folds * kFold * stride, rows - folds * kFold, columns, stride);
  }
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
