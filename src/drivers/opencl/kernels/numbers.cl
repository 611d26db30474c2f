// The arithmetic of elements, as core/builtin_op.h lays it down, and what all kernels share.
//
// The host defines OP, IN and OUT, the sizes in `Geometry`, and three types: In and Out, as they
// are stored, and Number, in which the output is computed. Integers compute unsigned, so they wrap.

#define T_bool 0
#define T_int8 1
#define T_uint8 2
#define T_int32 3
#define T_int64 4
#define T_float16 5
#define T_bfloat16 6
#define T_float32 7
#define T_float64 8
#define T_int16 9
#define T_uint16 10
#define T_uint32 11
#define T_uint64 12
#define IS_FLOAT(type) (type >= T_float16 && type <= T_float64)
#define IS_HALF(type) (type == T_float16 || type == T_bfloat16)

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define HELPER static inline __attribute__((always_inline))
#define KERNEL(Arguments)                                             \
  kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void run( \
      global Out* out, global const In* a, global const In* b, struct Arguments p)

#if ITEMS == 1
#define ITEM 0
#define SYNC()
#else
#define ITEM ((int)get_local_id(0))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#endif

/// The number that an input stands for.
#if IN == T_float64
typedef double Value;
#elif IS_FLOAT(IN)
typedef float Value;
#elif IN == T_int64 || IN == T_uint32
typedef long Value;
#elif IN == T_uint64
typedef ulong Value;
#else
typedef int Value;
#endif

// Halves need no extension. Single ones are converted without branches or calls, so that a CPU's
// compiler can make vectors of them.

HELPER Value value_of(In x) {
#if IN == T_float16
  const uint size = x & 0x7fff;
  const uint widened = (size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000);
  return as_float((size < 0x400 ? as_uint((int)size * 0x1p-24f) : widened) | (x - size) << 16);
#elif IN == T_bfloat16
  return as_float((uint)x << 16);
#elif IN == T_bool
  return x != 0;
#else
  return x;
#endif
}

HELPER Out stored(Number x) {
#if OUT == T_bool
  return x != 0;
#elif OUT == T_float16
  const uint size = as_uint(x) & 0x7fffffff;
  const uint normal = min((size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13, 0x7c00U);
  const uint tiny = as_uint(as_float(size) + 0.5f) - as_uint(0.5f);  // The adder rounds it.
  return (x != x ? 0x7e00 : size < 0x38800000 ? tiny : normal) | (as_uint(x) - size) >> 16;
#elif OUT == T_bfloat16
  const uint bits = as_uint(x);
  return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#else
  return (Out)x;
#endif
}

HELPER Index first_unit(struct Share share) { return get_group_id(0) * share.span; }
HELPER Index end_unit(struct Share share) {
  return min(first_unit(share) + share.span, share.units);
}

/// Where the two inputs are after some steps.
HELPER long2 locate(const private struct Walk* walk, Index steps) {
  long2 at = (long2)(walk->start[0], walk->start[1]);
  // Mesa 22 crashes on an index into a kernel's argument, unless it is a constant.
#pragma unroll
  for (int axis = 0; axis < kWalkAxes; ++axis) {
    if (axis >= walk->axes) break;
    Index index = steps;
    if (axis + 1 < walk->axes) {
      steps /= walk->extent[axis];
      index -= steps * walk->extent[axis];
    }
    at += index * (long2)(walk->stride[2 * axis], walk->stride[2 * axis + 1]);
  }
  return at;
}
