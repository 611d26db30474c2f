#pragma once

#include <cstdint>

#include "drivers/cuda/api/driver.h"

namespace devhal::detail::cuda::cublas {

enum class Result : unsigned { success = 0, not_initialized = 1, alloc_failed = 3 };
enum class Operation : unsigned { none = 0, transpose = 1 };
enum class Math : unsigned { full_precision_reduction = 16 };
enum class DataType : unsigned { float32 = 0, float64 = 1, float16 = 2, bfloat16 = 14 };
enum class ComputeType : unsigned { float32 = 68, float64 = 70, tf32 = 77 };
enum class Algorithm : int { heuristic = -1 };
using Handle = struct OpaqueHandle*;

#define DEVHAL_CUBLAS_FUNCTIONS(X)                                                            \
  X(cublasCreate_v2, Handle*)                                                                 \
  X(cublasDestroy_v2, Handle)                                                                 \
  X(cublasSetStream_v2, Handle, cu::Stream)                                                   \
  X(cublasSetWorkspace_v2, Handle, void*, std::size_t)                                        \
  X(cublasSetMathMode, Handle, Math)                                                          \
  X(cublasGemmStridedBatchedEx_64, Handle, Operation, Operation, std::int64_t, std::int64_t,  \
    std::int64_t, const void*, const void*, DataType, std::int64_t, long long, const void*,   \
    DataType, std::int64_t, long long, const void*, void*, DataType, std::int64_t, long long, \
    std::int64_t, ComputeType, Algorithm)

struct Api {
  const char* (*cublasGetStatusName)(Result) = nullptr;
  DEVHAL_CUBLAS_FUNCTIONS(DEVHAL_DECLARE_FUNCTION)
};

/// Loads cuBLAS, which is slow. Throws DeviceError if it is missing.
const Api& api();

[[noreturn]] void throw_failure(const char* call, Result result);

}  // namespace devhal::detail::cuda::cublas
