// What the shared files of users' kernels need from OpenCL. The host defines DEVHAL_LANES.

// Some drivers ignore the option -w, and count their warnings on the standard error.
#pragma clang diagnostic ignored "-Weverything"

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// OpenCL's own int8 and int16 are vectors, and a body that is written for it may want those.
#define int8 char
#define uint8 uchar
#define int16 short
#define uint16 ushort
typedef int int32;
typedef uint uint32;
typedef long int64;
typedef ulong uint64;

#define DEVHAL_FUNCTION static inline __attribute__((always_inline, overloadable))
#define DEVHAL_LANE ((int)get_local_id(0))
#define DEVHAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define DEVHAL_UNROLL
#define DEVHAL_IN_LANES _Pragma("clang loop interleave_count(2)")

DEVHAL_FUNCTION uint32 devhal_bits(float x) { return __builtin_astype(x, uint); }
DEVHAL_FUNCTION float devhal_float(uint32 bits) { return __builtin_astype(bits, float); }
#ifndef DEVHAL_LACKS_DOUBLE
DEVHAL_FUNCTION uint64 devhal_bits(double x) { return __builtin_astype(x, ulong); }
DEVHAL_FUNCTION double devhal_double(uint64 bits) { return __builtin_astype(bits, double); }
#endif

#if DEVHAL_LANES == 1
// A driver's library is linked only after the loops have had their chance to be vectorised.
DEVHAL_FUNCTION float devhal_fabs(float x) { return __builtin_fabsf(x); }
DEVHAL_FUNCTION float devhal_copysign(float x, float y) { return __builtin_copysignf(x, y); }
#ifndef DEVHAL_LACKS_DOUBLE
DEVHAL_FUNCTION double devhal_fabs(double x) { return __builtin_fabs(x); }
DEVHAL_FUNCTION double devhal_copysign(double x, double y) { return __builtin_copysign(x, y); }
#endif
#undef fabs
#undef copysign
#define fabs devhal_fabs
#define copysign devhal_copysign
#endif
