// What the shared files of users' kernels need from the CPU. It includes no header, since <cmath>
// alone takes longer to compile than a kernel does.

typedef __INT8_TYPE__ int8;
typedef __UINT8_TYPE__ uint8;
typedef __INT16_TYPE__ int16;
typedef __UINT16_TYPE__ uint16;
typedef __INT32_TYPE__ int32;
typedef __UINT32_TYPE__ uint32;
typedef __INT64_TYPE__ int64;
typedef __UINT64_TYPE__ uint64;

#define DEVHAL_FUNCTION [[gnu::always_inline]] static inline
#define DEVHAL_LANES 1
#ifndef INFINITY
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#endif

DEVHAL_FUNCTION uint32 devhal_bits(float x) { return __builtin_bit_cast(uint32, x); }
DEVHAL_FUNCTION uint64 devhal_bits(double x) { return __builtin_bit_cast(uint64, x); }
DEVHAL_FUNCTION float devhal_float(uint32 bits) { return __builtin_bit_cast(float, bits); }
DEVHAL_FUNCTION double devhal_double(uint64 bits) { return __builtin_bit_cast(double, bits); }

#define DEVHAL_UNARY(name)                                               \
  DEVHAL_FUNCTION float name(float x) { return __builtin_##name##f(x); } \
  DEVHAL_FUNCTION double name(double x) { return __builtin_##name(x); }
#define DEVHAL_BINARY(name)                                                          \
  DEVHAL_FUNCTION float name(float x, float y) { return __builtin_##name##f(x, y); } \
  template <class A, class B>                                                        \
  DEVHAL_FUNCTION auto name(A x, B y) { return (decltype(x + y))__builtin_##name(x, y); }
DEVHAL_UNARY(fabs) DEVHAL_UNARY(sqrt) DEVHAL_UNARY(cbrt)
DEVHAL_UNARY(floor) DEVHAL_UNARY(ceil) DEVHAL_UNARY(trunc) DEVHAL_UNARY(round) DEVHAL_UNARY(rint)
DEVHAL_UNARY(exp2) DEVHAL_UNARY(expm1) DEVHAL_UNARY(erfc) DEVHAL_UNARY(lgamma)
DEVHAL_UNARY(log) DEVHAL_UNARY(log2) DEVHAL_UNARY(log10) DEVHAL_UNARY(log1p)
DEVHAL_UNARY(sin) DEVHAL_UNARY(cos) DEVHAL_UNARY(tan) DEVHAL_UNARY(sinh) DEVHAL_UNARY(cosh)
DEVHAL_UNARY(asin) DEVHAL_UNARY(acos) DEVHAL_UNARY(atan)
DEVHAL_BINARY(pow) DEVHAL_BINARY(fmod) DEVHAL_BINARY(atan2) DEVHAL_BINARY(hypot)
DEVHAL_BINARY(copysign)

DEVHAL_FUNCTION float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
DEVHAL_FUNCTION double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
DEVHAL_FUNCTION float rsqrt(float x) { return 1 / sqrt(x); }
DEVHAL_FUNCTION double rsqrt(double x) { return 1 / sqrt(x); }

// The compiler's own fmax and fmin do not vectorise.
template <class A, class B>
DEVHAL_FUNCTION auto fmax(A x, B y) { return (y > x) | (x != x) ? y : x; }
template <class A, class B>
DEVHAL_FUNCTION auto fmin(A x, B y) { return (y < x) | (x != x) ? y : x; }
template <class T>
DEVHAL_FUNCTION bool isnan(T x) { return x != x; }
template <class T>
DEVHAL_FUNCTION bool isinf(T x) { return fabs(x) == INFINITY; }
template <class T>
DEVHAL_FUNCTION bool isfinite(T x) { return fabs(x) < INFINITY; }
