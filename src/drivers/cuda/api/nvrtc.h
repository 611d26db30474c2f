#pragma once

#include "drivers/cuda/api/driver.h"

namespace devhal::detail::cuda::nvrtc {

enum class Result : unsigned { success = 0 };
using Program = struct OpaqueProgram*;

#define DEVHAL_NVRTC_FUNCTIONS(X)                                                    \
  X(nvrtcVersion, int*, int*)                                                        \
  X(nvrtcGetNumSupportedArchs, int*)                                                 \
  X(nvrtcGetSupportedArchs, int*)                                                    \
  X(nvrtcCreateProgram, Program*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                              \
  X(nvrtcDestroyProgram, Program*)                                                   \
  X(nvrtcCompileProgram, Program, int, const char* const*)                           \
  X(nvrtcGetProgramLogSize, Program, std::size_t*)                                   \
  X(nvrtcGetProgramLog, Program, char*)                                              \
  X(nvrtcGetCUBINSize, Program, std::size_t*)                                        \
  X(nvrtcGetCUBIN, Program, char*)                                                   \
  X(nvrtcGetPTXSize, Program, std::size_t*)                                          \
  X(nvrtcGetPTX, Program, char*)

struct Api {
  DEVHAL_NVRTC_FUNCTIONS(DEVHAL_DECLARE_FUNCTION)
};

/// Throws DeviceError if a function is missing.
Api bind(const Library& library);

[[noreturn]] void throw_failure(const char* call, Result result);

}  // namespace devhal::detail::cuda::nvrtc
