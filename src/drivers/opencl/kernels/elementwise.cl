#define OP_cast 0
#define OP_neg 1
#define OP_abs 2
#define OP_exp 3
#define OP_relu 4
#define OP_add 5
#define OP_sub 6
#define OP_mul 7
#define OP_div 8
#define OP_maximum 9

#if OP == OP_cast

#if IS_HALF(OUT)
/// Narrows to an odd last bit if anything is lost, so that the next narrowing rounds as if it were
/// the only one.
HELPER float narrow_to_odd(Value x) {
#if IN == T_float64
  const float nearest = x;
  const bool beyond = x > 0 ? nearest > x : nearest < x;
  return nearest == x || x != x ? nearest : as_float((as_uint(nearest) - beyond) | 1);
#elif IN == T_int32 || IN == T_int64 || IN == T_uint32 || IN == T_uint64
  const ulong size = abs(x);
  const ulong lost = ((ulong)1 << max(40 - (int)clz(size), 0)) - 1;
  const float odd = (size & lost) == 0 ? size : (size & ~lost) | (lost + 1);
  return x < 0 ? -odd : odd;
#else
  return x;
#endif
}
#endif

HELPER Out compute(In element, In unused) {
  const Value x = value_of(element);
#if OUT == IN
  return element;
#elif OUT == T_bool
  return x != 0;
#elif IS_HALF(OUT)
  return stored(narrow_to_odd(x));
#elif IS_FLOAT(IN) && OUT == T_int64
  return x != x ? 0 : x >= 0x1p63f ? LONG_MAX : x <= -0x1p63f ? LONG_MIN : (long)x;
#elif IS_FLOAT(IN) && OUT == T_uint64
  return x >= 0x1p64f ? ULONG_MAX : x > 0 ? (ulong)x : 0;
#elif IS_FLOAT(IN) && OUT == T_uint32
  return x >= 0x1p32f ? UINT_MAX : x > 0 ? (uint)x : 0;
#elif IS_FLOAT(IN) && !IS_FLOAT(OUT)
  return (Out)(x != x ? 0 : x >= 0x1p31f ? INT_MAX : x <= -0x1p31f ? INT_MIN : (int)x);
#else
  return stored((Number)x);
#endif
}

#else

HELPER Out compute(In a, In b) {
  const Value x = value_of(a), y = value_of(b);
  const Number u = x, v = y;
#if OP == OP_neg
  return stored(-u);
#elif OP == OP_abs && IS_FLOAT(IN)
  return stored(fabs(u));
#elif OP == OP_abs
  return x < 0 ? stored(-u) : a;
#elif OP == OP_exp
  return stored(exp(u));
#elif OP == OP_relu && IS_FLOAT(IN)
  return x <= 0 ? (Out)0 : a;
#elif OP == OP_relu
  return (Out)max(x, (Value)0);  // Mesa 22 crashes on the form above, for int8.
#elif OP == OP_add
  return stored(u + v);
#elif OP == OP_sub
  return stored(u - v);
#elif OP == OP_mul
  return stored(u * v);
#elif OP == OP_div && DIVIDE_AS_DOUBLE
  return stored((double)u / (double)v);
#elif OP == OP_div
  return stored(u / v);
#else
  return x > y || x != x ? a : b;
#endif
}

#endif

// An output may be an input, which would make a CPU's compiler give up on vectors. Unrolled
// loops would take it twice as long, and run no faster.
#if ITEMS == 1 && defined(__clang__)
#define INDEPENDENT \
  _Pragma("clang loop vectorize(assume_safety) interleave_count(1) unroll(disable)")
#else
#define INDEPENDENT
#endif

#define ALONG_ROW(x, y) INDEPENDENT for (Index j = 0; j < count; j += ITEMS) to[j] = compute(x, y)

KERNEL(MapArguments) {
  const union {
    Index bits;
    In element;
  } immediate = {p.immediate};
  const Index end = end_unit(p.share);
  for (Index i = first_unit(p.share) + ITEM; i < end;) {
    const Index row = p.rows.axes == 0 ? 0 : i / p.row;
    const Index column = i - row * p.row;
    const Index count = min(end - i, p.row - column);
    const long2 at = locate(&p.rows, row);
    global Out* to = out + p.out + i;
    global const In* x = a + at.x + column * p.step[0];
    const In x0 = p.immediate_input == 0 ? immediate.element : *x;
#if OP <= OP_relu
    if (p.step[0] != 0) {
      ALONG_ROW(x[j], 0);
    } else {
      ALONG_ROW(x0, 0);
    }
#else
    global const In* y = b + at.y + column * p.step[1];
    const In y0 = p.immediate_input == 1 ? immediate.element : *y;
    if (p.step[0] != 0 && p.step[1] != 0) {
      ALONG_ROW(x[j], y[j]);
    } else if (p.step[0] != 0) {
      ALONG_ROW(x[j], y0);
    } else if (p.step[1] != 0) {
      ALONG_ROW(x0, y[j]);
    } else {
      ALONG_ROW(x0, y0);
    }
#endif
    i += (count + ITEMS - 1) / ITEMS * ITEMS;
  }
}
