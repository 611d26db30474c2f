/// Adds `count` whole vectors that are `stride` apart. Four at a time keep the adders busy.
HELPER void add_vectors(private Total* total, global const In* from, Index stride, Index count) {
  for (; count >= 4; count -= 4, from += 4 * stride) {
    add_to(total, (load_wide(from) + load_wide(from + stride)) +
                      (load_wide(from + 2 * stride) + load_wide(from + 3 * stride)));
  }
  for (; count > 0; --count, from += stride) add_to(total, load_wide(from));
}

#ifdef SUM_ROWS

/// For n == 1. A unit is a part of a row, and the whole group works on it.
KERNEL(SumArguments) {
  local Number shares[ITEMS];
  for (Index unit = first_unit(p.share); unit < end_unit(p.share); ++unit) {
    const Index first = unit % p.parts * p.part;
    const Index terms = min(p.part, p.k - first) - ITEM * WIDTH;
    global const In* from = a + p.in + unit / p.parts * p.k + first + ITEM * WIDTH;
    const Index stride = ITEMS * WIDTH;
    const Index whole = (terms + stride - WIDTH) / stride;
    Total total = {(Wide)0, (Wide)0};
    add_vectors(&total, from, stride, whole);
    if (terms > whole * stride)
      add_to(&total, gather(from + whole * stride, 1, terms - whole * stride));
    const Number sum = group_total(total.value, shares);
    if (ITEM == 0) out[p.out + unit] = stored(sum);
    SYNC();
  }
}

#else

/// A unit is a part of WIDTH neighbouring columns, and one item works on it.
KERNEL(SumArguments) {
  const Index across = (p.n + WIDTH - 1) / WIDTH;
  for (Index unit = first_unit(p.share) + ITEM; unit < end_unit(p.share); unit += ITEMS) {
    const Index line = unit / across, column = unit % across * WIDTH;
    const Index first = line % p.parts * p.part;
    const Index terms = min(p.part, p.k - first);
    global const In* from = a + p.in + (line / p.parts * p.k + first) * p.n + column;
    // A vector may run on into the next rows, but not beyond the last one.
    const Index spilled = p.n - column >= WIDTH ? 0 : (column + WIDTH - 1) / p.n;
    const Index whole = max(terms - spilled, (Index)0);
    Total total = {(Wide)0, (Wide)0};
    add_vectors(&total, from, p.n, whole);
    for (Index i = whole; i < terms; ++i) add_to(&total, gather(from + i * p.n, 1, p.n - column));
    store_lanes(total.value, out + p.out + line * p.n + column, p.n - column);
  }
}

#endif
