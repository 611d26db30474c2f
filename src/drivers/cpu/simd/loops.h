#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/kernel.h"

// The inner loops, as one table for each instruction set. Counts and strides are in elements.

namespace devhal::detail::cpu {

/// `out[i] = f(a[i], b[i])` for i below `count`. `out` may be exactly `a` or `b`.
using MapLoop = void (*)(void* out, const void* a, const void* b, std::int64_t count);

/// Which input of a binary loop is a single element.
enum class Still : std::uint8_t { neither, a, b };

/// Adds up the rows of `count` consecutive blocks of `rows` by `stride` elements, taking the first
/// `columns` of each row. Each block gives a row of `out`, in int64, float32 or float64.
using SumLoop = void (*)(void* out, const void* in, std::int64_t count, std::int64_t rows,
                         std::int64_t columns, std::int64_t stride);

/// With fewer columns than this, a SumLoop keeps 32 running totals for each.
inline constexpr std::int64_t kNarrowSum = 32;

/// `c = a b` or `c += a b`, where `a` has no more rows than a tile. `b` comes in panels that are
/// as wide as a tile, and all of the last one can be read.
struct Strip {
  std::int64_t rows, columns, depth;
  const void* a;
  std::int64_t a_row_stride, a_depth_stride;
  const void* b;
  std::int64_t b_depth_stride, b_panel_stride;
  void* c;
  std::int64_t c_row_stride;
  bool accumulate;
};

/// The type in which a matmul multiplies and accumulates.
constexpr DType product_dtype(DType dtype) {
  if (dtype == DType::int8 || dtype == DType::uint8) return DType::int32;
  return dtype == DType::float16 || dtype == DType::bfloat16 ? DType::float32 : dtype;
}

struct ProductLoops {
  std::int64_t rows, columns;  ///< Of the tile that stays in registers.
  void (*strip)(const Strip&);
};

template <class T>
using PerDType = std::array<T, kDTypes.size()>;

struct Loops {
  const char* name;
  PerDType<PerDType<MapLoop>> casts;
  PerDType<std::array<std::array<MapLoop, 3>, static_cast<std::size_t>(Op::sum)>> maps;
  PerDType<MapLoop> fills;
  PerDType<SumLoop> sums;
  PerDType<ProductLoops> products;

  MapLoop cast(DType to, DType from) const { return casts[index(to)][index(from)]; }
  MapLoop map(Op op, DType dtype, Still still) const {
    return maps[index(dtype)][index(op)][index(still)];
  }
  /// Repeats the one element at `a`.
  MapLoop fill(DType dtype) const { return fills[index(dtype)]; }
  SumLoop sum(DType input) const { return sums[index(input)]; }
  /// For the types that `product_dtype` returns.
  const ProductLoops& product(DType dtype) const { return products[index(dtype)]; }

  template <class Enum>
  static constexpr std::size_t index(Enum value) {
    return static_cast<std::size_t>(value);
  }
};

/// The tables that this processor can run, the fastest last.
std::span<const Loops* const> supported_loops();

}  // namespace devhal::detail::cpu
