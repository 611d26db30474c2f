#if OUT == T_bool
#define ACCUMULATE(total, x, y) total |= (x) & (y)
#else
#define ACCUMULATE(total, x, y) total += (x) * (y)
#endif

#ifdef MATMUL_DOTS

/// For operands that are both contiguous along k. A unit is one result, and the whole group works
/// on it.
KERNEL(MatmulArguments) {
  local Number shares[ITEMS];
  for (Index unit = first_unit(p.share); unit < end_unit(p.share); ++unit) {
    const long2 at = locate(&p.batches, unit / (p.m * p.n));
    global const In* x = a + at.x + unit / p.n % p.m * p.a_stride[0];
    global const In* y = b + at.y + unit % p.n * p.b_stride[1];
    Wide total = 0;
    for (Index i = ITEM * WIDTH; i < p.k; i += ITEMS * WIDTH) {
      ACCUMULATE(total, gather(x + i, 1, p.k - i), gather(y + i, 1, p.k - i));
    }
    const Number sum = group_total(total, shares);
    if (ITEM == 0) out[p.out + unit] = stored(sum);
    SYNC();
  }
}

#else

// The group's items form a square, and each has ROWS by VECTORS * WIDTH results.
#define TILE_M (SIDE * ROWS)
#define TILE_N (SIDE * VECTORS * WIDTH)

/// Copies a corner of a matrix, of which `rows` and `columns` are left, into a tile.
HELPER void fill(local Wide* tile, int height, int vectors, global const In* from, Index row_stride,
                 Index column_stride, Index rows, Index columns) {
#pragma nounroll
  for (int i = ITEM; i < height * vectors; i += ITEMS) {
    const int row = i / vectors, column = i % vectors * WIDTH;
    tile[i] = gather(from + row * row_stride + column * column_stride, column_stride,
                     row < rows ? columns - column : 0);
  }
}

/// A unit is a tile of results, and the whole group works on it.
KERNEL(MatmulArguments) {
  local Wide a_tile[TILE_M * DEPTH / WIDTH], b_tile[DEPTH * TILE_N / WIDTH];
  const Index down = (p.m + TILE_M - 1) / TILE_M, across = (p.n + TILE_N - 1) / TILE_N;
  const int own_row = ITEM / SIDE * ROWS, own_vector = ITEM % SIDE * VECTORS;
  for (Index unit = first_unit(p.share); unit < end_unit(p.share); ++unit) {
    const Index batch = unit / (down * across);
    const Index top = unit % down * TILE_M, left = unit / down % across * TILE_N;
    const long2 at = locate(&p.batches, batch);
    Wide totals[ROWS * VECTORS];
#pragma unroll
    for (int i = 0; i < ROWS * VECTORS; ++i) totals[i] = 0;

    for (Index done = 0; done < p.k; done += DEPTH) {
      const int depth = min(p.k - done, (Index)DEPTH);
      fill(a_tile, TILE_M, DEPTH / WIDTH, a + at.x + top * p.a_stride[0] + done * p.a_stride[1],
           p.a_stride[0], p.a_stride[1], p.m - top, depth);
      fill(b_tile, depth, TILE_N / WIDTH, b + at.y + done * p.b_stride[0] + left * p.b_stride[1],
           p.b_stride[0], p.b_stride[1], depth, p.n - left);
      SYNC();
      local const Number* x = (local const Number*)a_tile + own_row * DEPTH;
      local const Wide* y = b_tile + own_vector;
      for (int step = 0; step < depth; ++step, ++x, y += TILE_N / WIDTH) {
#pragma unroll
        for (int i = 0; i < ROWS * VECTORS; ++i) {
          ACCUMULATE(totals[i], (Wide)x[i / VECTORS * DEPTH], y[i % VECTORS]);
        }
      }
      SYNC();
    }

    // A copy, so that `totals` is only ever indexed by constants and stays in registers.
    Wide results[ROWS * VECTORS];
#pragma unroll
    for (int i = 0; i < ROWS * VECTORS; ++i) results[i] = totals[i];
#pragma nounroll
    for (int i = 0; i < ROWS * VECTORS; ++i) {
      const Index row = top + own_row + i / VECTORS;
      const Index column = left + (own_vector + i % VECTORS) * WIDTH;
      if (row >= p.m) break;
      store_lanes(results[i], out + p.out + (batch * p.m + row) * p.n + column, p.n - column);
    }
  }
}

#endif
