// A group on CUDA: a thread block.

/// Every lane ends by joining the warps' results in the same order, so all get the same bits.
template <class Op, class Term>
DEVHAL_FUNCTION auto devhal_reduce(const bool alone, const int64 n, const Term term) {
  using T = decltype(term(0));
  constexpr int kWarps = DEVHAL_LANES / 32;
  T total = Op::template start<T>();
  const int step = alone ? 1 : DEVHAL_LANES;
  for (int64 first = alone ? 0 : DEVHAL_LANE; first < n; first += step * DEVHAL_RUN) {
    const int count = (int)min(n - first, step * DEVHAL_RUN);
    T run = Op::template start<T>();
    DEVHAL_UNROLL
    for (int k = 0; k < count; k += step) run = Op::join(run, term(first + k));
    total = Op::join(total, run);
  }
  if (alone) return total;
  for (int distance = 16; distance > 0; distance /= 2) {
    total = Op::join(total, __shfl_xor_sync(0xffffffffu, total, distance));
  }
  __shared__ T parts[kWarps];
  __syncthreads();  // In a loop, slower lanes may still be reading the last round's.
  if (DEVHAL_LANE % 32 == 0) parts[DEVHAL_LANE / 32] = total;
  __syncthreads();
  total = parts[0];
  for (int warp = 1; warp < kWarps; ++warp) total = Op::join(total, parts[warp]);
  return total;
}

#define DEVHAL_REDUCE(op, j, n, term)                              \
  devhal_reduce<devhal_##op>(devhal_alone, n, [&](const int64 j) { \
    constexpr int devhal_alone = 1;                                \
    return +term;                                                  \
  })

#define group_array(type, name, size) __shared__ type name[size]
