#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/driver.h"

namespace devhal::detail::cuda {

/// How many of the installed GPUs, given by UUID, a value of CUDA_VISIBLE_DEVICES leaves. Nothing
/// if only CUDA can tell.
std::optional<int> count_visible(const std::string& visible, const std::vector<std::string>& uuids);

/// Counts the GPUs. It initializes CUDA only where NVML cannot answer.
Driver::DeviceCount count_devices();

}  // namespace devhal::detail::cuda
