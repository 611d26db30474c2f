#include <algorithm>
#include <atomic>
#include <span>
#include <utility>

#include "drivers/cpu/kernels.h"
#include "drivers/cpu/matmul_block.h"
#include "drivers/cpu/odometer.h"
#include "drivers/cpu/scratch.h"

// Cuts a matmul into blocks of the output. Each is one chunk, so threads share nothing that they
// write and never wait for each other.
//
// No BLAS is used. Integers and halves need this code anyway, and a BLAS would bring a large
// dependency and threads of its own.

namespace devhal::detail::cpu {
namespace {

/// A batch of products, with the output C-contiguous.
struct Batch {
  DType a_dtype, b_dtype, out_dtype;
  SmallVector<Axis, 2> axes;
  std::int64_t count;
  Lines a, b;
  std::int64_t depth;
  std::int64_t last_depth;  ///< Of the last product.
  std::byte* out;
};

Batch batch_of(const BuiltinOp& kernel) {
  const std::int64_t m = kernel.m, n = kernel.n, k = kernel.k;
  Batch batch{kernel.dtype_of_input(0),
              kernel.dtype_of_input(1),
              kernel.dtype,
              kernel.axes,
              kernel.steps(),
              {kernel.in[0].pointer(), m, kernel.transpose_a ? 1 : k, kernel.transpose_a ? m : 1},
              {kernel.in[1].pointer(), n, kernel.transpose_b ? k : 1, kernel.transpose_b ? 1 : n},
              k,
              k,
              kernel.out.pointer()};
  // Matrices that follow each other and share b are one tall matrix.
  if (!batch.axes.empty() && !kernel.transpose_a && batch.axes.back().stride[0] == m * k &&
      batch.axes.back().stride[1] == 0) {
    batch.a.count *= batch.axes.back().extent;
    batch.count /= batch.axes.back().extent;
    batch.axes.pop_back();
  }
  // A column of results is laid out like a row, which is what vectors run along.
  if (n == 1) {
    std::swap(batch.a, batch.b);
    std::swap(batch.a_dtype, batch.b_dtype);
    for (Axis& axis : batch.axes) std::swap(axis.stride[0], axis.stride[1]);
  }
  return batch;
}

/// Roughly, in multiply-adds: some ten microseconds' worth, and many milliseconds' worth.
constexpr double kLeastWork = 1 << 19, kMostWork = 1 << 29;

/// Reading an element from memory costs as much as several multiply-adds.
double work_of(std::int64_t rows, std::int64_t columns, std::int64_t depth) {
  return static_cast<double>(rows + 8) * static_cast<double>(columns + 8) *
         static_cast<double>(depth + 8);
}

struct BlockShape {
  std::int64_t products, rows, columns;
};

BlockShape choose_blocks(const Batch& batch, const BlockMultiplier& multiplier, int threads) {
  const std::int64_t m = batch.a.count, n = batch.b.count, unit = multiplier.column_unit();
  const double whole = work_of(m, n, batch.depth);
  if (whole <= kLeastWork && n <= multiplier.most_columns()) {
    return {batch.count == 1 ? 1 : static_cast<std::int64_t>(2 * kLeastWork / whole), m, n};
  }
  const auto even_part = [](std::int64_t total, std::int64_t most, std::int64_t step) {
    return std::min(total, round_up(ceil_div(total, ceil_div(total, most)), step));
  };
  const bool staged = batch.out_dtype != product_dtype(batch.b_dtype);
  std::int64_t columns = even_part(n, multiplier.most_columns(), unit);
  std::int64_t rows =
      even_part(m, staged ? std::min<std::int64_t>((128 << 10) / columns, 1536) : 1536, kTileRows);
  if (multiplier.streams_b() && batch.count == 1) {
    // Each block starts the prefetchers anew, so a thread gets several only if they are long.
    const auto worth = static_cast<std::int64_t>(whole / kLeastWork);
    const std::int64_t each = std::clamp<std::int64_t>(worth / (16 * threads), 1, 4);
    const std::int64_t blocks = std::clamp<std::int64_t>(worth, 1, each * threads);
    return {1, rows, even_part(n, std::min(columns, ceil_div(n, blocks)), unit)};
  }
  while (true) {
    const double work = work_of(rows, columns, batch.depth);
    const std::int64_t blocks = batch.count * ceil_div(m, rows) * ceil_div(n, columns);
    const bool too_few = threads > 1 && blocks < 4 * threads && work >= 2 * kLeastWork;
    const bool too_long = work > kMostWork && rows >= 256;
    const bool rows_split = (too_few || too_long) && rows >= 4 * kTileRows;
    const bool columns_split = too_few && columns >= 2 * multiplier.least_columns();
    // Halving the columns repeats the reading or packing of a, and halving the rows that of b.
    const bool a_is_cheaper =
        rows * (multiplier.copies_a() ? 8 : 1) <= columns * (multiplier.copies_b() ? 8 : 1);
    if (columns_split && (a_is_cheaper || !rows_split)) {
      columns = round_up(ceil_div(columns, 2), unit);
    } else if (rows_split) {
      rows = round_up(ceil_div(rows, 2), kTileRows);
    } else {
      break;
    }
  }
  return {1, rows, columns};
}

void multiply(const Batch& batch, const Loops& loops, Team& team) {
  const BlockMultiplier multiplier(loops, batch.a_dtype, batch.b_dtype, batch.a, batch.b,
                                   batch.depth);
  const BlockShape shape = choose_blocks(batch, multiplier, team.width());
  const std::int64_t m = batch.a.count, n = batch.b.count;
  const std::int64_t down = ceil_div(m, shape.rows), across = ceil_div(n, shape.columns);
  const std::int64_t blocks = ceil_div(batch.count, shape.products) * down * across;
  // The last tall blocks go in parts, so that the threads finish together.
  const std::int64_t parts = team.width() > 1 && shape.rows >= 512 ? 4 : 1;
  const std::int64_t whole = parts == 1 ? blocks : std::max<std::int64_t>(blocks - team.width(), 0);

  const DType wide = product_dtype(batch.b_dtype);
  const std::int64_t out_width = width_of(batch.out_dtype);
  const bool staged = batch.out_dtype != wide;
  const std::int64_t stage_bytes =
      staged ? round_up(shape.rows * shape.columns * width_of(wide), 64) : 0;
  const std::int64_t scratch_bytes = stage_bytes + multiplier.scratch_bytes(shape.columns);
  std::atomic<bool> refused = false;

  team.run(whole + (blocks - whole) * parts, [&](std::int64_t chunk) {
    const std::int64_t index = chunk < whole ? chunk : whole + (chunk - whole) / parts;
    const std::int64_t first = index / (down * across) * shape.products;
    const std::int64_t column = index % across * shape.columns;
    const std::int64_t columns = std::min(shape.columns, n - column);
    std::int64_t row = index / across % down * shape.rows;
    std::int64_t rows = std::min(shape.rows, m - row);
    if (chunk >= whole) {
      const std::int64_t part = round_up(ceil_div(rows, parts), kTileRows);
      const std::int64_t skipped = (chunk - whole) % parts * part;
      row += skipped;
      rows = std::min(part, rows - skipped);
      if (rows <= 0) return;
    }
    const Scratch scratch(scratch_bytes);
    if (scratch.data() == nullptr) return refused.store(true, std::memory_order_relaxed);

    Odometer at({batch.axes.data(), batch.axes.size()}, first);
    const std::int64_t end = std::min(first + shape.products, batch.count);
    for (std::int64_t i = first; i < end; ++i, at.advance()) {
      std::byte* out = batch.out + ((i * m + row) * n + column) * out_width;
      Product block{batch.a,
                    batch.b,
                    i + 1 == batch.count ? batch.last_depth : batch.depth,
                    staged ? scratch.data() : out,
                    staged ? columns : n,
                    false};
      block.a.data += (at.offset(0) + row * block.a.line_stride) * width_of(batch.a_dtype);
      block.b.data += (at.offset(1) + column * block.b.line_stride) * width_of(batch.b_dtype);
      block.a.count = rows;
      block.b.count = columns;
      multiplier.multiply(block, scratch.data() + stage_bytes);
      for (std::int64_t r = 0; staged && r < rows; ++r) {
        loops.cast(batch.out_dtype, wide)(out + r * n * out_width,
                                          block.c + r * columns * width_of(wide), nullptr, columns);
      }
    }
  });
  if (refused.load(std::memory_order_relaxed)) throw_no_scratch(Op::matmul, scratch_bytes);
}

/// A small output has too few blocks to share out. So each piece of k gives a product of its own,
/// and those are summed.
void multiply_in_pieces(Batch batch, std::int64_t piece, const Loops& loops, Team& team) {
  BuiltinOp sum;
  sum.op = Op::sum;
  sum.input_dtype = product_dtype(batch.b_dtype);
  sum.dtype = total_dtype(sum.input_dtype);
  sum.k = ceil_div(batch.depth, piece);
  sum.n = batch.a.count * batch.b.count;
  const std::int64_t total_bytes = round_up(sum.n * width_of(sum.dtype), 64);
  const std::int64_t bytes = total_bytes + sum.k * sum.n * width_of(sum.input_dtype);
  const Scratch scratch(bytes);
  if (scratch.data() == nullptr) throw_no_scratch(Op::matmul, bytes);
  sum.out = address_of(scratch.data());
  sum.in[0] = sum.out + static_cast<std::size_t>(total_bytes);

  std::byte* out = std::exchange(batch.out, sum.in[0].pointer());
  const DType out_dtype = std::exchange(batch.out_dtype, sum.input_dtype);
  batch.axes = {Axis{sum.k, {piece * batch.a.depth_stride, piece * batch.b.depth_stride}}};
  batch.count = sum.k;
  batch.last_depth = batch.depth - (sum.k - 1) * piece;
  batch.depth = piece;
  multiply(batch, loops, team);
  run_sum(sum, loops, team);
  loops.cast(out_dtype, sum.dtype)(out, scratch.data(), nullptr, sum.n);
}

}  // namespace

void run_matmul(const BuiltinOp& kernel, const Loops& loops, Team& team) {
  constexpr std::int64_t kSmallOutput = 128 * 128, kLeastPiece = 4096, kMostPieces = 64;
  const Batch batch = batch_of(kernel);
  const bool small =
      batch.a.count * batch.b.count <= kSmallOutput && batch.a.count <= 256 && batch.b.count <= 256;
  if (batch.count > 1 || batch.depth < 2 * kLeastPiece || !small)
    return multiply(batch, loops, team);
  multiply_in_pieces(
      batch, std::max(kLeastPiece, round_up(ceil_div(batch.depth, kMostPieces), 256)), loops, team);
}

}  // namespace devhal::detail::cpu
