#pragma once

#include "drivers/ascend/api/acl.h"

// CANN's library of single operators.
//
// The manuals of CANN 9 do not list Add, Sub, Div, Neg, Relu and NeTensor for the 310P, Exp for it
// or the first 910, or most operators for the 310B. If aclnn refuses one, the op throws
// DeviceError.

namespace devhal::detail::ascend::aclnn {

using acl::Result;

using Tensor = struct OpaqueTensor*;
using Scalar = struct OpaqueScalar*;
using IntArray = struct OpaqueIntArray*;
using Executor = struct OpaqueExecutor*;

enum class DataType : std::int32_t {
  float32 = 0,
  float16 = 1,
  int8 = 2,
  int32 = 3,
  uint8 = 4,
  int16 = 6,
  int64 = 9,
  float64 = 11,
  bool_ = 12,
  bfloat16 = 27,
};
enum class Format : std::int32_t { plain = 2 };

inline constexpr std::int8_t kKeepDType = 0;  ///< A matmul's `cubeMathType`.
inline constexpr std::int8_t kUseHf32 = 3;    ///< Another, for float32 inputs.
inline constexpr std::size_t kMostAxes = 8;
inline constexpr std::size_t kMostMatmulAxes = 6;

/// An operator's two phases. The first makes an executor, and the second queues and frees it.
template <class... Arguments>
struct Operator {
  Function<Result(Arguments..., std::uint64_t*, Executor*)> plan;
  Function<Result(void*, std::uint64_t, Executor, acl::Stream)> run;
};

#define DEVHAL_ACLNN_OPERATORS(X)                             \
  X(aclnnAbs, Tensor, Tensor)                                 \
  X(aclnnAdd, Tensor, Tensor, Scalar, Tensor)                 \
  X(aclnnBitwiseAndTensor, Tensor, Tensor, Tensor)            \
  X(aclnnBitwiseOrTensor, Tensor, Tensor, Tensor)             \
  X(aclnnCast, Tensor, DataType, Tensor)                      \
  X(aclnnDiv, Tensor, Tensor, Tensor)                         \
  X(aclnnExp, Tensor, Tensor)                                 \
  X(aclnnGeTensor, Tensor, Tensor, Tensor)                    \
  X(aclnnInplaceFillScalar, Tensor, Scalar)                   \
  X(aclnnMatmul, Tensor, Tensor, Tensor, std::int8_t)         \
  X(aclnnMaximum, Tensor, Tensor, Tensor)                     \
  X(aclnnMul, Tensor, Tensor, Tensor)                         \
  X(aclnnNeTensor, Tensor, Tensor, Tensor)                    \
  X(aclnnNeg, Tensor, Tensor)                                 \
  X(aclnnReduceSum, Tensor, IntArray, bool, DataType, Tensor) \
  X(aclnnRelu, Tensor, Tensor)                                \
  X(aclnnSWhere, Tensor, Tensor, Tensor, Tensor)              \
  X(aclnnSub, Tensor, Tensor, Scalar, Tensor)

#define DEVHAL_ACLNN_FUNCTIONS(X)            \
  X(aclDestroyTensor, Tensor)                \
  X(aclDestroyScalar, Scalar)                \
  X(aclDestroyIntArray, IntArray)            \
  X(aclSetAclOpExecutorRepeatable, Executor) \
  X(aclDestroyAclOpExecutor, Executor)

#define DEVHAL_DECLARE_OPERATOR(symbol, ...) \
  Operator<__VA_ARGS__> symbol{{#symbol "GetWorkspaceSize"}, {#symbol}};

struct Api {
  DEVHAL_ACLNN_OPERATORS(DEVHAL_DECLARE_OPERATOR)
  DEVHAL_ACLNN_FUNCTIONS(DEVHAL_DECLARE_FUNCTION)
  // These three give a descriptor or null, not a status.
  Function<Tensor(const std::int64_t*, std::uint64_t, DataType, const std::int64_t*, std::int64_t,
                  Format, const std::int64_t*, std::uint64_t, void*)>
      aclCreateTensor{"aclCreateTensor"};
  Function<Scalar(void*, DataType)> aclCreateScalar{"aclCreateScalar"};
  Function<IntArray(const std::int64_t*, std::uint64_t)> aclCreateIntArray{"aclCreateIntArray"};
};

/// Loads the libraries beside AscendCL's. Throws DeviceError if they are missing.
const Api& api();

}  // namespace devhal::detail::ascend::aclnn
