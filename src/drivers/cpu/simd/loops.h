#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/builtin_op.h"

// The inner loops, as one table for each instruction set. Counts and strides are in elements.
//
// They are written once, with the compiler's vector types. To test a set that the processor lacks,
// run the conformance suite under `qemu-x86_64 -cpu qemu64` (SSE2) or `qemu-aarch64` (NEON). For
// AVX-512, tests/drivers/cpu checks the disassembly, and the tile's shape on narrower vectors.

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

/// One side of a matmul, as lines that run along k: the rows of a, or the columns of b.
/// One of the strides is 1.
struct Lines {
  const std::byte* data;
  std::int64_t count;
  std::int64_t line_stride, depth_stride;
};

/// `c[i][j]` is the dot product of line i of `a` and line j of `b`.
struct Product {
  Lines a, b;
  std::int64_t depth;
  std::byte* c;  ///< In the product's dtype.
  std::int64_t c_stride;
  bool accumulate;  ///< Whether to add to what `c` holds.
};

/// The type in which a matmul multiplies and accumulates.
constexpr DType product_dtype(DType dtype) {
  if (dtype == DType::int8 || dtype == DType::uint8) return DType::int32;
  return dtype == DType::float16 || dtype == DType::bfloat16 ? DType::float32 : dtype;
}

/// The rows of the tile of `c` that stays in registers.
inline constexpr int kTileRows = 6;

/// `few_rows` is fastest on a multiple of so many lines of `b`.
inline constexpr int kFewRowsBand = 12;

struct ProductLoops {
  std::int64_t lanes;  ///< Of one vector.
  std::int64_t panel;  ///< The columns of a tile: a multiple of `lanes`.
  /// Converts lines to the product's dtype, as panels of `depth` by `panel` elements. Zeros fill
  /// the last vector.
  void (*pack)(std::byte* panels, const Lines& lines, std::int64_t depth);
  /// Converts lines to the product's dtype, as strips of `kTileRows` lines by `depth`. Within a
  /// strip, the stride that was 1 still is.
  void (*pack_strips)(std::byte* strips, const Lines& lines, std::int64_t depth);
  /// Both sides are in the product's dtype. The lines of `b` lie side by side in panels, which are
  /// `b.line_stride` apart, and whole vectors of them are read.
  void (*tiles)(const Product& product);
  /// Both sides have a depth stride of 1. One of them has only a few lines.
  void (*dots)(const Product& product);
  /// Only for halves: both sides have a depth stride of 1, and `a` is a few lines of float32. It
  /// reads `b` once and in order, at the speed of memory, and never adds to `c`.
  void (*few_rows)(const Product& product);
};

template <class T>
using PerDType = std::array<T, kDriverDTypes>;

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
  const ProductLoops& product(DType dtype) const { return products[index(dtype)]; }

  template <class Enum>
  static constexpr std::size_t index(Enum value) {
    return static_cast<std::size_t>(value);
  }
};

namespace baseline {
extern const Loops kLoops;
}
namespace avx2 {
extern const Loops kLoops;
}
namespace avx512 {
extern const PerDType<ProductLoops> kFloatProducts;
}

/// The tables that this processor can run, the fastest last.
std::span<const Loops* const> supported_loops();

}  // namespace devhal::detail::cpu
