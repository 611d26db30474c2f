#pragma once

#include <optional>
#include <string>
#include <vector>

#include "drivers/cuda/api/driver.h"

namespace devhal::detail::cuda::nvml {

enum class Result : unsigned { success = 0 };
using Device = struct OpaqueDevice*;

inline constexpr unsigned kUuidBytes = 96;

#define DEVHAL_NVML_FUNCTIONS(X)                      \
  X(nvmlInit_v2, void)                                \
  X(nvmlShutdown, void)                               \
  X(nvmlDeviceGetCount_v2, unsigned*)                 \
  X(nvmlDeviceGetHandleByIndex_v2, unsigned, Device*) \
  X(nvmlDeviceGetUUID, Device, char*, unsigned)

struct Api {
  DEVHAL_NVML_FUNCTIONS(DEVHAL_DECLARE_FUNCTION)
};

/// The UUIDs of the GPUs that this process may use, whatever CUDA_VISIBLE_DEVICES says. Nothing if
/// NVML is missing or fails. Unlike CUDA's own count, this does not spoil a later fork.
std::optional<std::vector<std::string>> installed_gpus();

}  // namespace devhal::detail::cuda::nvml
