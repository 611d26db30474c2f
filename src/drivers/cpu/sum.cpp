#include <algorithm>

#include "drivers/cpu/kernels.h"
#include "drivers/cpu/scratch.h"

// A sum is a tree. Each level adds up pieces of a length that depends on the shape alone, so the
// error grows with the logarithm of k and the result is the same on any number of threads.

namespace devhal::detail::cpu {
namespace {

struct Shape {
  std::int64_t m, k, n;
};

/// Sums `in`, which is (m, k, n), into `out`, which is (m, ceil(k / piece), n).
void sum_pieces(std::byte* out, const std::byte* in, DType dtype, Shape shape, std::int64_t piece,
                const Loops& loops, Team& team) {
  const std::int64_t m = shape.m, k = shape.k, n = shape.n;
  const std::int64_t in_width = width_of(dtype);
  const std::int64_t out_width = width_of(total_dtype(dtype));
  const std::int64_t pieces = ceil_div(k, piece);
  const std::int64_t band =
      std::min(n, std::max(kChunkBytes / piece, std::int64_t{4096}) / in_width);
  const std::int64_t bands = ceil_div(n, band);
  const std::int64_t group =
      bands > 1 ? 1 : std::max<std::int64_t>(kChunkBytes / (piece * n * in_width), 1);

  team.run(ceil_div(m * pieces, group) * bands, [&](std::int64_t chunk) {
    const std::int64_t column = chunk % bands * band;
    const std::int64_t first = chunk / bands * group;
    const std::int64_t end = std::min(first + group, m * pieces);
    for (std::int64_t unit = first; unit < end;) {
      const std::int64_t row = unit % pieces * piece;
      const std::int64_t rows = std::min(piece, k - row);
      // Whole pieces that follow each other go in one call.
      const std::int64_t count =
          k % piece == 0 ? end - unit : std::min(end - unit, (k - row) / rows);
      loops.sum(dtype)(out + (unit * n + column) * out_width,
                       in + ((unit / pieces * k + row) * n + column) * in_width, count, rows,
                       std::min(band, n - column), n);
      unit += count;
    }
  });
}

void sum_tree(std::byte* out, DType out_dtype, const std::byte* in, DType dtype, Shape shape,
              const Loops& loops, Team& team) {
  const DType total = total_dtype(dtype);
  const std::int64_t piece = std::min<std::int64_t>(shape.k, shape.n < kNarrowSum ? 1024 : 128);
  const std::int64_t pieces = ceil_div(shape.k, piece);
  if (pieces == 1 && out_dtype == total) {
    return sum_pieces(out, in, dtype, shape, piece, loops, team);
  }
  const std::int64_t count = shape.m * pieces * shape.n;
  const Scratch partial(count * width_of(total));
  if (partial.data() == nullptr) throw_no_scratch(Op::sum, count * width_of(total));
  sum_pieces(partial.data(), in, dtype, shape, piece, loops, team);
  if (pieces == 1) return run_cast(out, out_dtype, partial.data(), total, count, loops, team);
  sum_tree(out, out_dtype, partial.data(), total, {shape.m, pieces, shape.n}, loops, team);
}

}  // namespace

void run_sum(const BuiltinOp& kernel, const Loops& loops, Team& team) {
  sum_tree(kernel.out.pointer(), kernel.dtype, kernel.in[0].pointer(), kernel.input_dtype,
           {kernel.m, kernel.k, kernel.n}, loops, team);
}

}  // namespace devhal::detail::cpu
