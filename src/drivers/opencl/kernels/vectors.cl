// Vectors of WIDTH numbers, for sums and products.

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define WIDE(name) JOIN(name, WIDTH)

typedef WIDE(Number) Wide;

HELPER Number load(global const In* from) { return (Number)value_of(*from); }

HELPER Wide load_wide(global const In* from) {
#if IN == T_float16
  return WIDE(vload_half)(0, (global const half*)from);
#elif IN == T_bfloat16
  return WIDE(as_float)(WIDE(convert_uint)(WIDE(vload)(0, from)) << 16);
#elif IN == T_bool
  return JOIN(convert_, WIDE(Number))(min(WIDE(vload)(0, from), (uchar)1));
#else
  return JOIN(convert_, WIDE(Number))(WIDE(vload)(0, from));
#endif
}

/// Stores the first `count` lanes, or all if there are fewer.
HELPER void store_lanes(Wide x, global Out* to, Index count) {
  Number lanes[WIDTH];
  WIDE(vstore)(x, 0, lanes);
  for (int i = 0; i < WIDTH && i < count; ++i) to[i] = stored(lanes[i]);
}

/// A running total that, for floats, carries its rounding error into the next term (Kahan).
typedef struct {
  Wide value, excess;
} Total;

HELPER void add_to(private Total* total, Wide term) {
#if IS_FLOAT(OUT)
  term -= total->excess;
  const Wide next = total->value + term;
  const Wide excess = (next - total->value) - term;
  total->excess = excess - excess == 0 ? excess : (Wide)0;  // An infinite total must not be NaN.
  total->value = next;
#else
  total->value += term;
#endif
}

/// The sum of all lanes of all items of the group, for item 0. `shares` has room for ITEMS.
HELPER Number group_total(Wide x, local Number* shares) {
  Number lanes[WIDTH];
  WIDE(vstore)(x, 0, lanes);
#pragma unroll
  for (int step = WIDTH / 2; step > 0; step /= 2) {
    for (int i = 0; i < step; ++i) lanes[i] += lanes[i + step];
  }
  shares[ITEM] = lanes[0];
  for (int step = ITEMS / 2; step > 0; step /= 2) {
    SYNC();
    if (ITEM < step) shares[ITEM] += shares[ITEM + step];
  }
  return shares[ITEM];
}

/// `count` inputs that are `stride` apart, and zeros after them.
HELPER Wide gather(global const In* from, Index stride, Index count) {
  if (stride == 1 && count >= WIDTH) return load_wide(from);
  Number lanes[WIDTH];
  WIDE(vstore)((Wide)0, 0, lanes);
  const int known = min(count, (Index)WIDTH);
#pragma nounroll
  for (int i = 0; i < known; ++i) lanes[i] = load(from + i * stride);
  return WIDE(vload)(0, lanes);
}
