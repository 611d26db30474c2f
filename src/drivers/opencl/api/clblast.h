#pragma once

#include "drivers/opencl/api/cl.h"

namespace devhal::detail::opencl::clblast {

enum class Result : int { success = 0 };
enum class Layout : unsigned { row_major = 101 };
enum class Transpose : unsigned { no = 111, yes = 112 };

#define DEVHAL_CLBLAST_SHAPE Layout, Transpose, Transpose, cl::Size, cl::Size, cl::Size
#define DEVHAL_CLBLAST_GEMM(Real)                                                             \
  DEVHAL_CLBLAST_SHAPE, Real, cl::Memory, cl::Size, cl::Size, cl::Memory, cl::Size, cl::Size, \
      Real, cl::Memory, cl::Size, cl::Size, cl::Queue*, cl::Event*, cl::Memory
#define DEVHAL_CLBLAST_TEMP_SIZE                                                                \
  DEVHAL_CLBLAST_SHAPE, cl::Size, cl::Size, cl::Size, cl::Size, cl::Size, cl::Size, cl::Queue*, \
      cl::Size*

#define DEVHAL_CLBLAST_FUNCTIONS(X)                          \
  X(CLBlastSgemmWithTempBuffer, DEVHAL_CLBLAST_GEMM(float))  \
  X(CLBlastDgemmWithTempBuffer, DEVHAL_CLBLAST_GEMM(double)) \
  X(CLBlastSGemmTempBufferSize, DEVHAL_CLBLAST_TEMP_SIZE)    \
  X(CLBlastDGemmTempBufferSize, DEVHAL_CLBLAST_TEMP_SIZE)

struct Api {
  DEVHAL_CLBLAST_FUNCTIONS(DEVHAL_DECLARE_FUNCTION)
};

/// Null if CLBlast is not installed, or DEVHAL_CLBLAST is "none". Throws DeviceError if that
/// variable names a file which is not CLBlast.
const Api* api();

[[noreturn]] void throw_failure(const char* call, Result result);

}  // namespace devhal::detail::opencl::clblast
