#pragma once

#include <cstddef>
#include <cstdint>

#include "drivers/cpu/simd/loops.h"

namespace devhal::detail::cpu {

/// Multiplies blocks of one matmul on the calling thread.
///
/// The method, and so the order of additions, follows from the whole matmul's shape. How that is
/// cut into blocks makes no difference to the result.
class BlockMultiplier {
 public:
  /// The sides of the whole matmul. Their data is not read. If their dtypes differ, one is float32
  /// and the other a half.
  BlockMultiplier(const Loops& loops, DType a_dtype, DType b_dtype, const Lines& a, const Lines& b,
                  std::int64_t depth);

  /// The most columns that a block may have, and what their number is best a multiple of.
  std::int64_t most_columns() const { return most_columns_; }
  std::int64_t column_unit() const { return column_unit_; }
  /// Narrower blocks are not worth making for the sake of more threads.
  std::int64_t least_columns() const { return least_columns_; }
  /// Whether each block converts or rearranges its part of a, or of b.
  /// Whether it reads b once, straight from memory, so that bandwidth bounds it.
  bool streams_b() const { return method_ == Method::few_rows; }
  bool copies_a() const { return copies_a_; }
  bool copies_b() const { return copies_b_; }

  std::int64_t scratch_bytes(std::int64_t columns) const;
  void multiply(const Product& block, std::byte* scratch) const;

 private:
  enum class Method : std::uint8_t { tiles, dots, few_rows };

  void by_few_rows(Product block, std::byte* scratch) const;
  void by_dots(Product slab, std::byte* scratch) const;
  void by_tiles(const Product& slab, std::byte* scratch) const;
  void across_panels(Product slab, const std::byte* panels, std::int64_t in_place) const;

  const ProductLoops& a_loops_;
  const ProductLoops& loops_;  // Those of b's dtype.
  std::int64_t a_width_, b_width_, wide_width_;
  std::int64_t rows_;
  std::int64_t slab_depth_;  // How much of k is done at a time.
  std::int64_t most_columns_, least_columns_, column_unit_;
  Method method_ = Method::tiles;
  bool copies_a_, copies_b_;
};

}  // namespace devhal::detail::cpu
