#include <algorithm>
#include <atomic>
#include <cstring>

#include "drivers/cpu/kernels.h"
#include "drivers/cpu/odometer.h"
#include "drivers/cpu/scratch.h"

namespace devhal::detail::cpu {

void run_matmul(const Kernel& kernel, const Loops& loops, Team& team) {
  const DType dtype = kernel.dtype;
  const DType wide = product_dtype(dtype);
  const ProductLoops& product = loops.product(wide);
  const std::int64_t m = kernel.m, n = kernel.n, k = kernel.k;
  const std::int64_t width = width_of(dtype), wide_width = width_of(wide);
  const std::int64_t nr = product.columns, mr = product.rows;
  const std::int64_t mc = std::min<std::int64_t>(m, 32 * mr), kc = std::min<std::int64_t>(k, 256);
  const std::int64_t nc = std::min<std::int64_t>(round_up(n, nr), 256);
  const std::int64_t across = ceil_div(n, nc), down = ceil_div(m, mc);
  const std::int64_t bytes = (kc * nc + mr * kc + mc * nc) * wide_width;
  const MapLoop widen = loops.cast(wide, dtype);
  std::atomic<bool> failed = false;
  team.run(kernel.steps() * across * down, [&](std::int64_t chunk) {
    const Scratch scratch(bytes);
    if (scratch.data() == nullptr) return failed.store(true);
    std::byte* packed_b = scratch.data();
    std::byte* packed_a = packed_b + kc * nc * wide_width;
    std::byte* c = packed_a + mr * kc * wide_width;
    const std::int64_t batch = chunk / (across * down);
    const Odometer at({kernel.axes.data(), kernel.axes.size()}, batch);
    const std::byte* a = kernel.in[0].pointer() + at.offset(0) * width;
    const std::byte* b = kernel.in[1].pointer() + at.offset(1) * width;
    const std::int64_t i0 = chunk / across % down * mc, j0 = chunk % across * nc;
    const std::int64_t rows = std::min(mc, m - i0), columns = std::min(nc, n - j0);
    for (std::int64_t p0 = 0; p0 < k; p0 += kc) {
      const std::int64_t depth = std::min(kc, k - p0);
      std::memset(packed_b, 0, kc * nc * wide_width);
      for (std::int64_t p = 0; p < depth; ++p) {
        const std::int64_t run = kernel.transpose_b ? 1 : nr;
        for (std::int64_t j = 0; j < columns; j += run) {
          const std::int64_t from =
              kernel.transpose_b ? (j0 + j) * k + p0 + p : (p0 + p) * n + j0 + j;
          widen(packed_b + ((j / nr * depth + p) * nr + j % nr) * wide_width, b + from * width,
                nullptr, std::min(run, columns - j));
        }
      }
      for (std::int64_t i = 0; i < rows; i += mr) {
        const std::int64_t height = std::min(mr, rows - i);
        for (std::int64_t r = 0; r < height && !kernel.transpose_a; ++r) {
          widen(packed_a + r * depth * wide_width, a + ((i0 + i + r) * k + p0) * width, nullptr,
                depth);
        }
        for (std::int64_t p = 0; p < depth && kernel.transpose_a; ++p) {
          widen(packed_a + p * mr * wide_width, a + ((p0 + p) * m + i0 + i) * width, nullptr,
                height);
        }
        product.strip({height, columns, depth, packed_a, kernel.transpose_a ? 1 : depth,
                       kernel.transpose_a ? mr : 1, packed_b, nr, depth * nr,
                       c + i * nc * wide_width, nc, p0 > 0});
      }
    }
    for (std::int64_t i = 0; i < rows; ++i) {
      loops.cast(dtype, wide)(kernel.out.pointer() + ((batch * m + i0 + i) * n + j0) * width,
                              c + i * nc * wide_width, nullptr, columns);
    }
  });
  if (failed) throw_no_scratch(Op::matmul, bytes);
}

}  // namespace devhal::detail::cpu
