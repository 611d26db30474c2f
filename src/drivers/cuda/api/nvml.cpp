#include "drivers/cuda/api/nvml.h"

#include <array>

#include "devhal/error.h"

namespace devhal::detail::cuda::nvml {

std::optional<std::vector<std::string>> installed_gpus() {
  const std::optional<Library> found = Library::open("libnvidia-ml.so.1");
  if (!found) return {};
  const Library& library = *found;
  Api api;
  try {
    DEVHAL_NVML_FUNCTIONS(DEVHAL_BIND_FUNCTION)
  } catch (const DeviceError&) {
    return {};
  }
  if (api.nvmlInit_v2.attempt() != Result::success) return {};

  std::optional<std::vector<std::string>> uuids;
  unsigned count = 0;
  if (api.nvmlDeviceGetCount_v2.attempt(&count) == Result::success) uuids.emplace();
  for (unsigned index = 0; uuids && index < count; ++index) {
    // The count includes GPUs that this process may not open, which CUDA leaves out.
    Device device = nullptr;
    if (api.nvmlDeviceGetHandleByIndex_v2.attempt(index, &device) != Result::success) continue;
    std::array<char, kUuidBytes> uuid{};
    api.nvmlDeviceGetUUID.attempt(device, uuid.data(), kUuidBytes);
    uuids->emplace_back(uuid.data());
  }
  api.nvmlShutdown.attempt();
  return uuids;
}

}  // namespace devhal::detail::cuda::nvml
