#pragma once

// Every op with every pair of types that core/builtin_op.h allows it, as X(op, out, in).

// clang-format off
#define FLOAT_KERNELS(X, op) \
  X(op, float16, float16) X(op, bfloat16, bfloat16) X(op, float32, float32) X(op, float64, float64)
#define INTEGER_KERNELS(X, op) \
  X(op, int8, int8) X(op, uint8, uint8) X(op, int32, int32) X(op, int64, int64)
#define NUMBER_KERNELS(X, op) FLOAT_KERNELS(X, op) INTEGER_KERNELS(X, op)
#define ANY_KERNELS(X, op) NUMBER_KERNELS(X, op) X(op, boolean, boolean)
#define FROM_INTEGER_KERNELS(X, op, out) \
  X(op, out, boolean) X(op, out, int8) X(op, out, uint8) X(op, out, int32) X(op, out, int64)
#define CAST_KERNELS(X, out) FROM_INTEGER_KERNELS(X, cast, out) \
  X(cast, out, float16) X(cast, out, bfloat16) X(cast, out, float32) X(cast, out, float64) \
  X(cast, out, int16) X(cast, out, uint16) X(cast, out, uint32) X(cast, out, uint64)

#define EVERY_KERNEL(X) \
  CAST_KERNELS(X, boolean) CAST_KERNELS(X, int8) CAST_KERNELS(X, uint8) CAST_KERNELS(X, int32) \
  CAST_KERNELS(X, int64) CAST_KERNELS(X, float16) CAST_KERNELS(X, bfloat16) \
  CAST_KERNELS(X, float32) CAST_KERNELS(X, float64) \
  CAST_KERNELS(X, int16) CAST_KERNELS(X, uint16) CAST_KERNELS(X, uint32) CAST_KERNELS(X, uint64) \
  NUMBER_KERNELS(X, neg) ANY_KERNELS(X, abs) FLOAT_KERNELS(X, exp) ANY_KERNELS(X, relu) \
  ANY_KERNELS(X, add) NUMBER_KERNELS(X, sub) ANY_KERNELS(X, mul) FLOAT_KERNELS(X, div) \
  ANY_KERNELS(X, maximum) \
  FLOAT_KERNELS(X, sum) FROM_INTEGER_KERNELS(X, sum, int64) \
  X(sum, float32, float16) X(sum, float32, bfloat16) \
  INTEGER_KERNELS(X, matmul) X(matmul, boolean, boolean)
// clang-format on
