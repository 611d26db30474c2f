#pragma once

#include <string>
#include <vector>

#include "core/builtin_op.h"
#include "core/kernel.h"
#include "drivers/common/disk_cache.h"
#include "drivers/cuda/api/nvrtc.h"

namespace devhal::detail::cuda {

/// Which of the kernels in kernels/.
struct KernelId {
  Op op;
  DType out;
  DType in;

  /// "devhal_add_float32_float32"
  std::string symbol() const;
  /// The line of source that defines it.
  std::string definition() const;
};

/// Turns kernels into what `cuModuleLoadData` takes, with NVRTC. Any thread may call.
///
/// Embedded PTX would need the toolkit at build time, and runs only on drivers at least as new as
/// its compiler. Only a GPU that is newer than NVRTC gets PTX, and it comes with a new enough
/// driver.
class Compiler {
 public:
  explicit Compiler(const Library& nvrtc);
  /// The one for the installed driver. Throws DeviceError if NVRTC is missing.
  static const Compiler& installed();

  /// The compute capabilities that it knows, as 86 for 8.6, in rising order.
  const std::vector<int>& capabilities() const { return capabilities_; }

  /// Machine code, which any driver of NVRTC's major version or later runs; or PTX, for a GPU
  /// that is newer than NVRTC. Throws DeviceError.
  std::string compile(const std::string& definitions, int capability) const;
  /// The same for one kernel, from the disk cache if it is there.
  std::string image(KernelId kernel, int capability) const;
  /// The same for the `text` of a user's kernel. Throws ValueError for a fault in the `source`.
  std::string image(const KernelSource& source, const std::string& text, int capability) const;

 private:
  struct Output {
    std::string image;  ///< Empty if it failed.
    std::string log;
  };

  std::string target(int capability) const;
  Output run(const std::string& text, int capability, std::vector<const char*> options) const;

  nvrtc::Api api_;
  std::string version_;
  std::vector<int> capabilities_;
  std::string identity_;  ///< Of the compiler and the source.
  DiskCache cache_{"DEVHAL_CUDA_CACHE", "cuda"};
};

}  // namespace devhal::detail::cuda
