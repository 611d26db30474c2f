#include "drivers/cpu/matmul_block.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "drivers/cpu/kernels.h"

namespace devhal::detail::cpu {
namespace {

/// With no more lines than this on one side, tiles would mostly multiply padding.
constexpr std::int64_t kFewLines = 4;
/// With no more rows than this, packing a b of halves costs more than it saves.
constexpr std::int64_t kFewRows = 24;
/// Longer rows would leave the cache, and their running totals would lose precision.
constexpr std::int64_t kDeepestRows = 32 << 10;
constexpr std::int64_t kMostColumns = 4096;
/// The lines of a that are packed at a time.
constexpr std::int64_t kCopiedRows = 8 * kTileRows;

/// The panels of one slab of b stay in the second cache. The more that fit, the fewer times a is
/// read. This sets the columns of a block only, so results do not depend on it.
std::int64_t panel_bytes() {
#if defined(_SC_LEVEL2_CACHE_SIZE)
  if (sysconf(_SC_LEVEL2_CACHE_SIZE) >= 1 << 20) return 384 << 10;
#endif
  return 256 << 10;
}
const std::int64_t kPanelBytes = panel_bytes();

template <std::size_t kWidth>
void gather(std::byte* to, const Lines& lines, std::int64_t depth) {
  for (std::int64_t i = 0; i < lines.count; ++i) {
    const std::byte* from = lines.data + i * lines.line_stride * kWidth;
    for (std::int64_t p = 0; p < depth; ++p, to += kWidth, from += lines.depth_stride * kWidth) {
      std::memcpy(to, from, kWidth);
    }
  }
}

}  // namespace

BlockMultiplier::BlockMultiplier(const Loops& loops, DType a_dtype, DType b_dtype, const Lines& a,
                                 const Lines& b, std::int64_t depth)
    : a_loops_(loops.product(a_dtype)),
      loops_(loops.product(b_dtype)),
      a_width_(width_of(a_dtype)),
      b_width_(width_of(b_dtype)),
      wide_width_(width_of(product_dtype(b_dtype))),
      rows_(a.count) {
  if (loops_.few_rows != nullptr && a.count <= kFewRows && a.depth_stride == 1 &&
      b.depth_stride == 1 && depth >= 32 && depth <= kDeepestRows) {
    method_ = Method::few_rows;
    copies_a_ = a_width_ != wide_width_;
    copies_b_ = false;
    slab_depth_ = depth;
    column_unit_ = kFewRowsBand;
    least_columns_ = 2 * column_unit_;
    most_columns_ = kMostColumns / column_unit_ * column_unit_;
    return;
  }

  const auto suits_dots = [&](const Lines& many, const Lines& few) {
    return many.depth_stride == 1 && few.count <= kFewLines && (few.count == 1 || depth >= 32);
  };
  if (a_dtype == b_dtype && (suits_dots(a, b) || suits_dots(b, a))) {
    method_ = Method::dots;
    copies_a_ = a.depth_stride != 1;
    copies_b_ = b.depth_stride != 1;
    slab_depth_ = std::min(depth, (16 << 10) / b_width_);
    most_columns_ = kMostColumns;
    column_unit_ = 4;
    least_columns_ = 2 * column_unit_;
    return;
  }

  // Lines that lie side by side are as good as packed if they are few, or all fit in the cache.
  const auto compact = [&](const Lines& side, std::int64_t width) {
    return side.count * width <= 256 || side.count * depth * width <= 64 << 10;
  };
  // With so little to do for each element of b, reading it in order is all that matters.
  const bool streams_b = a.count <= 8 && b.line_stride == 1 && !compact(b, b_width_);
  copies_a_ = a_width_ != wide_width_ || (a.depth_stride != 1 && !compact(a, a_width_));
  copies_b_ = b_width_ != wide_width_ || b.line_stride != 1 || !(compact(b, b_width_) || streams_b);
  // A strip of a stays in the first cache, and a packed group of strips in the second.
  // If a is short, packing b takes much of the time, and goes faster on long rows.
  const bool short_a = a.count <= 64 && copies_b_ && b.line_stride == 1;
  const std::int64_t line_bytes = short_a ? 512 : copies_a_ ? 1024 : 2048;
  const std::int64_t deepest = streams_b ? 8 : line_bytes / std::max<std::int64_t>(wide_width_, 4);
  column_unit_ = streams_b ? 2048 / b_width_ : loops_.panel;
  least_columns_ = streams_b ? 2 * column_unit_ : 4 * loops_.lanes;
  slab_depth_ = depth <= deepest ? depth : ceil_div(depth, ceil_div(depth, deepest));
  most_columns_ = std::min(kPanelBytes / (slab_depth_ * wide_width_), kMostColumns) & -loops_.panel;
}

std::int64_t BlockMultiplier::scratch_bytes(std::int64_t columns) const {
  if (method_ == Method::few_rows) return copies_a_ ? rows_ * slab_depth_ * wide_width_ : 0;
  if (method_ == Method::dots)
    return copies_a_ || copies_b_ ? kFewLines * slab_depth_ * b_width_ : 0;
  const std::int64_t lines =
      (copies_b_ ? columns : 0) + loops_.panel + (copies_a_ ? kCopiedRows : 0);
  return lines * slab_depth_ * wide_width_;
}

void BlockMultiplier::multiply(const Product& block, std::byte* scratch) const {
  if (method_ == Method::few_rows) return by_few_rows(block, scratch);
  Product slab = block;
  for (std::int64_t p = 0; p < block.depth; p += slab_depth_, slab.accumulate = true) {
    slab.a.data = block.a.data + p * block.a.depth_stride * a_width_;
    slab.b.data = block.b.data + p * block.b.depth_stride * b_width_;
    slab.depth = std::min(slab_depth_, block.depth - p);
    method_ == Method::dots ? by_dots(slab, scratch) : by_tiles(slab, scratch);
  }
}

void BlockMultiplier::by_few_rows(Product block, std::byte* scratch) const {
  if (copies_a_) {
    a_loops_.pack_strips(scratch, block.a, block.depth);
    block.a = {scratch, block.a.count, block.depth, 1};
  }
  loops_.few_rows(block);
}

void BlockMultiplier::by_dots(Product slab, std::byte* scratch) const {
  if (copies_a_ || copies_b_) {
    Lines& few = copies_a_ ? slab.a : slab.b;
    with_width(b_width_, [&](auto width) { gather<width>(scratch, few, slab.depth); });
    few = {scratch, few.count, slab.depth, 1};
  }
  loops_.dots(slab);
}

void BlockMultiplier::by_tiles(const Product& slab, std::byte* scratch) const {
  // Even where b is read in place, a last part that is short of a vector is packed.
  const std::int64_t in_place = copies_b_ ? 0 : slab.b.count & -loops_.lanes;
  std::byte* panels = scratch + (copies_a_ ? kCopiedRows * slab.depth * wide_width_ : 0);
  if (in_place < slab.b.count) {
    Lines rest = slab.b;
    rest.data += in_place * b_width_;
    rest.count -= in_place;
    loops_.pack(panels, rest, slab.depth);
  }
  if (!copies_a_) return across_panels(slab, panels, in_place);

  const bool by_rows = slab.a.depth_stride == 1;
  Product strip = slab;
  strip.a = {scratch, 0, by_rows ? slab.depth : 1, by_rows ? 1 : kTileRows};
  for (Lines rest = slab.a; rest.count > 0; rest.count -= kCopiedRows) {
    Lines part = rest;
    part.count = std::min(rest.count, kCopiedRows);
    a_loops_.pack_strips(scratch, part, slab.depth);
    for (std::int64_t i = 0; i < part.count; i += kTileRows) {
      strip.a.data = scratch + i * slab.depth * wide_width_;
      strip.a.count = std::min<std::int64_t>(kTileRows, part.count - i);
      across_panels(strip, panels, in_place);
      strip.c += strip.a.count * slab.c_stride * wide_width_;
    }
    rest.data += part.count * rest.line_stride * a_width_;
  }
}

/// The first `in_place` lines of b are read where they are, and the others from `panels`.
void BlockMultiplier::across_panels(Product slab, const std::byte* panels,
                                    std::int64_t in_place) const {
  const std::int64_t packed = slab.b.count - in_place;
  if (in_place > 0) {
    slab.b = {slab.b.data, in_place, loops_.panel, slab.b.depth_stride};
    loops_.tiles(slab);
  }
  if (packed > 0) {
    slab.b = {panels, packed, slab.depth * loops_.panel, loops_.panel};
    slab.c += in_place * wide_width_;
    loops_.tiles(slab);
  }
}

}  // namespace devhal::detail::cpu
