#include "drivers/cuda/device_count.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <set>

#include "base/last_error.h"
#include "base/lifecycle.h"
#include "base/text.h"
#include "drivers/cuda/api/nvml.h"

namespace devhal::detail::cuda {
namespace {

/// The index of the GPU that an entry names; one beyond the last if it names none, or several.
std::size_t find_gpu(std::string_view entry, const std::vector<std::string>& uuids) {
  if (entry.starts_with("GPU-")) {
    const auto matches = [&](const std::string& uuid) { return uuid.starts_with(entry); };
    if (std::count_if(uuids.begin(), uuids.end(), matches) != 1) return uuids.size();
    return std::find_if(uuids.begin(), uuids.end(), matches) - uuids.begin();
  }
  if (entry.starts_with('+')) entry.remove_prefix(1);
  std::size_t index = uuids.size();
  std::from_chars(entry.data(), entry.data() + entry.size(), index);  // CUDA too reads "1x" as 1.
  return index;
}

/// Whether a kernel driver answers through which CUDA could reach a GPU: on Linux, under WSL or on
/// Tegra. That a file exists says nothing, since a cuInit that fails may create it.
bool kernel_driver_answers() {
  for (const char* path : {"/dev/nvidiactl", "/dev/dxg", "/dev/nvmap"}) {
    if (const int file = open(path, O_RDONLY | O_CLOEXEC); file >= 0) {
      close(file);
      return true;
    }
  }
  return false;
}

int count_gpus(const char* visible) {
  int count = 0;
  // This succeeds only if someone has initialized CUDA, and then nothing is left to spoil.
  if (cu::api().cuDeviceGetCount.attempt(&count) == cu::Result::success) return count;

  static const auto* const installed = new auto(nvml::installed_gpus());
  const auto& uuids = *installed;
  if (uuids && !cu::spoiled_by_fork()) {
    if (visible == nullptr) return static_cast<int>(uuids->size());
    if (const std::optional<int> left = count_visible(visible, *uuids)) return *left;
  }
  // If another library's cuInit failed in the parent, ours would crash, and CUDA cannot be asked
  // whether that happened. So any child leaves the call out where it can only fail.
  if (!uuids && fork_depth() != 0 && !cu::spoiled_by_fork() && !kernel_driver_answers()) return 0;
  cu::initialize();
  cu::api().cuDeviceGetCount(&count);
  return count;
}

}  // namespace

std::optional<int> count_visible(const std::string& visible,
                                 const std::vector<std::string>& uuids) {
  std::set<std::size_t> chosen;
  for (const std::string& entry : split(visible, ',')) {
    if (trimmed(entry).starts_with("MIG-")) return {};
    const std::size_t index = find_gpu(trimmed(entry), uuids);
    if (index >= uuids.size()) break;
    if (!chosen.insert(index).second) return 0;
  }
  return static_cast<int>(chosen.size());
}

Driver::DeviceCount count_devices() {
  const QuietErrors quiet;
  try {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    const int count = count_gpus(visible);
    const std::string limit = visible != nullptr ? concat("CUDA_VISIBLE_DEVICES=", visible) : "";
    if (count > 0) return {count, limit};
    return {0, visible != nullptr ? limit + " leaves no GPU; unset it, or name one that exists"
                                  : "the NVIDIA driver sees no GPU; check nvidia-smi"};
  } catch (const DeviceError& error) {
    return {0, error.what()};
  }
}

}  // namespace devhal::detail::cuda
