// The numbers of users' kernels, in the C that every target shares.
//
// The target has defined the integer types, DEVHAL_FUNCTION for a function that may be overloaded,
// and devhal_bits and devhal_float, which reinterpret a float and a uint32 as each other.

typedef float float32;
#ifndef DEVHAL_LACKS_DOUBLE
typedef double float64;
#endif

// These are structures so that arithmetic on their bits does not compile.
typedef struct { uint16 bits; } devhal_float16;
typedef struct { uint16 bits; } devhal_bfloat16;
// OpenCL's own float16 is a vector.
#if !defined(DEVHAL_OPENCL) || !defined(DEVHAL_OWN_BODY)
#define float16 devhal_float16
#endif
#define bfloat16 devhal_bfloat16

DEVHAL_FUNCTION float devhal_widen(devhal_bfloat16 x) { return devhal_float((uint32)x.bits << 16); }

DEVHAL_FUNCTION devhal_bfloat16 devhal_narrow(devhal_bfloat16 result, float x) {
  const uint32 bits = devhal_bits(x);
  result.bits = (uint16)((x != x ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
  return result;
}

#ifdef DEVHAL_CONVERTS_FLOAT16
DEVHAL_FUNCTION float devhal_widen(devhal_float16 x) { return devhal_from_float16(x.bits); }

DEVHAL_FUNCTION devhal_float16 devhal_narrow(devhal_float16 result, float x) {
  result.bits = devhal_to_float16(x);
  return result;
}
#else
// With no branches, so that loops vectorise. The exponent biases differ by 112.
DEVHAL_FUNCTION float devhal_widen(devhal_float16 x) {
  const uint32 bits = x.bits, magnitude = bits & 0x7fffu;
  const uint32 normal = (magnitude << 13) + (magnitude >= 0x7c00u ? 224u << 23 : 112u << 23);
  const uint32 subnormal = devhal_bits((float)(int)magnitude * 0x1p-24f);
  return devhal_float((magnitude < 0x400u ? subnormal : normal) | (bits & 0x8000u) << 16);
}

DEVHAL_FUNCTION devhal_float16 devhal_narrow(devhal_float16 result, float x) {
  const uint32 bits = devhal_bits(x), magnitude = bits & 0x7fffffffu;
  const uint32 normal = (magnitude - (112u << 23) + 0xfffu + (magnitude >> 13 & 1u)) >> 13;
  const uint32 subnormal = devhal_bits(devhal_float(magnitude) + 0.5f) & 0x7ffu;
  const uint32 beyond = magnitude > 0x7f800000u ? 0x7e00u : 0x7c00u;
  const uint32 finite = magnitude < 113u << 23 ? subnormal : normal;
  result.bits = (uint16)((magnitude >= 143u << 23 ? beyond : finite) | (bits >> 16 & 0x8000u));
  return result;
}
#endif

#define DEVHAL_STORED_AS_IT_IS(T)                   \
  DEVHAL_FUNCTION T devhal_widen(T x) { return x; } \
  DEVHAL_FUNCTION T devhal_narrow(T element, T x) { return x; }
DEVHAL_STORED_AS_IT_IS(int8)
DEVHAL_STORED_AS_IT_IS(uint8)
DEVHAL_STORED_AS_IT_IS(int16)
DEVHAL_STORED_AS_IT_IS(uint16)
DEVHAL_STORED_AS_IT_IS(int32)
DEVHAL_STORED_AS_IT_IS(uint32)
DEVHAL_STORED_AS_IT_IS(int64)
DEVHAL_STORED_AS_IT_IS(uint64)
DEVHAL_STORED_AS_IT_IS(float)
#ifndef DEVHAL_LACKS_DOUBLE
DEVHAL_STORED_AS_IT_IS(double)
#endif

// A call of a math function, with its arguments as their common type; integers count as floats.
// Adding -0 changes no value, and the other branch of a condition gives only its type.
#define DEVHAL_MATH1(f, x) f((x) + -0.0f)
#define DEVHAL_BESIDE(x, others) (1 ? x : others + 0.0f)
#define DEVHAL_MATH2(f, x, y) f(DEVHAL_BESIDE((x), (y)), DEVHAL_BESIDE((y), (x)))
#define DEVHAL_MATH3(f, x, y, z) \
  f(DEVHAL_BESIDE((x), (y) + (z)), DEVHAL_BESIDE((y), (x) + (z)), DEVHAL_BESIDE((z), (x) + (y)))
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

// How each reduction begins and goes on. The larger and the smaller of two pass a NaN on.
#define DEVHAL_IS_REAL(T) ((T)0.5f != 0)
#define DEVHAL_TOP_BIT(T) ((T)-1 < 0 ? (uint64)1 << (8 * sizeof(T) - 1) : 0)
#define DEVHAL_START_sum(T) ((T)0)
#define DEVHAL_START_max(T) (DEVHAL_IS_REAL(T) ? (T)-INFINITY : (T)DEVHAL_TOP_BIT(T))
#define DEVHAL_START_min(T) (DEVHAL_IS_REAL(T) ? (T)INFINITY : (T)(DEVHAL_TOP_BIT(T) - 1))
#define DEVHAL_JOIN_sum(a, b) ((a) + (b))
#define DEVHAL_JOIN_max(a, b) (((b) > (a)) | ((b) != (b)) ? (b) : (a))
#define DEVHAL_JOIN_min(a, b) (((b) < (a)) | ((b) != (b)) ? (b) : (a))

/// A float sum of many terms would stop growing, so each lane or part begins a new one after this
/// many.
#define DEVHAL_RUN 128

#define sum_over(j, n, ...) DEVHAL_REDUCE(sum, j, (n), (__VA_ARGS__))
#define max_over(j, n, ...) DEVHAL_REDUCE(max, j, (n), (__VA_ARGS__))
#define min_over(j, n, ...) DEVHAL_REDUCE(min, j, (n), (__VA_ARGS__))
#define once for_lanes(devhal_only, 1)

/// A group's body hides this with 0. Where it is 1, a lane does all steps of a loop itself: in an
/// item, a helper function, or another loop over lanes.
enum { devhal_alone = 1 };

#if DEVHAL_LANES > 1
#define group_barrier() (devhal_alone ? (void)0 : DEVHAL_BARRIER())
// With a barrier on each side, lanes see each other's stores just as one thread would.
#define for_lanes(j, n)                                                                       \
  for (int devhal_due = (group_barrier(), 1); devhal_due; devhal_due = (group_barrier(), 0))  \
    DEVHAL_UNROLL for (int64 devhal_end = (n), devhal_step = devhal_alone ? 1 : DEVHAL_LANES, \
                       j = devhal_alone ? 0 : DEVHAL_LANE, devhal_alone = 1;                  \
                       j < devhal_end; j += devhal_step)
#else
#define group_barrier() ((void)0)
#define for_lanes(j, n) DEVHAL_IN_LANES for (int64 devhal_end = (n), j = 0; j < devhal_end; ++j)
#endif

#ifdef __cplusplus
#define DEVHAL_CONSTANT const

template <class T>
DEVHAL_FUNCTION auto devhal_abs(T x) { return x < 0 ? -x : x + 0; }

template <class Array>
DEVHAL_FUNCTION auto load(const Array& x, int64 k) {
  return devhal_widen(x[k]);
}
template <class Array, class Value>
DEVHAL_FUNCTION void store(Array&& y, int64 k, Value value) {
  auto& element = y[k];
  element = devhal_narrow(element, (decltype(devhal_widen(element)))value);
}

#define DEVHAL_REDUCTION(op)                                            \
  struct devhal_##op {                                                  \
    template <class T>                                                  \
    DEVHAL_FUNCTION T start() { return DEVHAL_START_##op(T); }          \
    template <class T>                                                  \
    DEVHAL_FUNCTION T join(T a, T b) { return DEVHAL_JOIN_##op(a, b); } \
  };
DEVHAL_REDUCTION(sum)
DEVHAL_REDUCTION(max)
DEVHAL_REDUCTION(min)

template <class A, class B>
DEVHAL_FUNCTION auto max(A a, B b) { return devhal_max::join<decltype(a + b)>(a, b); }
template <class A, class B>
DEVHAL_FUNCTION auto min(A a, B b) { return devhal_min::join<decltype(a + b)>(a, b); }
#endif
