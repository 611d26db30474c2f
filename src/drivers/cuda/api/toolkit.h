#pragma once

#include "drivers/common/library.h"

namespace devhal::detail::cuda {

/// A library that comes with the CUDA toolkit or NVIDIA's wheels, rather than with the driver.
struct ToolkitLibrary {
  const char* title;
  const char* stem;       ///< Its file is STEM.so.MAJOR.
  const char* companion;  ///< The stem of a library beside it that it needs.
  const char* wheel;      ///< Its folder under nvidia/ in the wheels for CUDA 12.
};

inline constexpr ToolkitLibrary kNvrtc{"NVRTC", "libnvrtc", "libnvrtc-builtins", "cuda_nvrtc"};
inline constexpr ToolkitLibrary kCublas{"cuBLAS", "libcublas", "libcublasLt", "cublas"};

/// Finds a version that a driver for CUDA `driver_version` can run. Throws DeviceError.
/// Wheels are looked for beside devhal, on `sys.path` as it was when devhal was imported, and
/// beside any loaded Python extension.
Library open_toolkit_library(const ToolkitLibrary& wanted, int driver_version);

}  // namespace devhal::detail::cuda
