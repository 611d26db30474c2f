#include "drivers/opencl/installed.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>

#include "base/text.h"
#include "devhal/error.h"
#include "drivers/common/signals.h"

namespace devhal::detail::opencl {
namespace {

/// The answer of clGetPlatformIDs or clGetDeviceIDs, which report having none as an error.
template <class Handle, class Get, class... Which>
std::vector<Handle> list(const Get& get, Which... which) {
  cl::Uint count = 0;
  if (get.attempt(which..., 0, nullptr, &count) != cl::Result::success || count == 0) return {};
  std::vector<Handle> handles(count);
  get(which..., count, handles.data(), nullptr);
  return handles;
}

/// Throws DeviceError, with the reason, if we cannot use the device.
DeviceInfo examine(cl::Platform platform, cl::Device device) {
  const cl::Calls cl;
  const auto text = [&](cl::Uint what) {
    return cl::ask<std::string>(cl->clGetDeviceInfo, device, what);
  };
  const auto small = [&](cl::Uint what) {
    return cl::ask<cl::Uint>(cl->clGetDeviceInfo, device, what);
  };
  const auto large = [&](cl::Uint what) {
    return cl::ask<cl::Flags>(cl->clGetDeviceInfo, device, what);
  };
  const std::string extensions = concat(" ", text(cl::kDeviceExtensions), " ");
  const auto has = [&](const char* name) {
    return extensions.find(concat(" ", name, " ")) != std::string::npos;
  };

  DeviceInfo info;
  DeviceProperties& properties = info.properties;
  properties.name = trimmed(text(cl::kDeviceName));
  const std::string version = text(cl::kDeviceVersion);
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): what is not read stays 0.
  std::sscanf(version.c_str(), "OpenCL %3d.%3d", &properties.major, &properties.minor);
  const auto require = [&](bool holds, const char* otherwise) {
    if (!holds) throw DeviceError(concat(properties.name, " ", otherwise));
  };
  require(std::pair(properties.major, properties.minor) >= std::pair(1, 2), "lacks OpenCL 1.2");
  require(small(cl::kAvailable) != 0, "is not available");
  require(small(cl::kHasCompiler) != 0, "has no compiler");
  require(small(cl::kLittleEndian) != 0, "is big-endian");
  require(text(cl::kDeviceProfile) == "FULL_PROFILE" || has("cles_khr_int64"),
          "lacks 64-bit integers");

  properties.is_integrated = small(cl::kUnifiedMemory) != 0;
  properties.multi_processor_count = static_cast<int>(small(cl::kComputeUnits));
  properties.total_memory = large(cl::kGlobalMemory);
  info.platform = platform;
  info.handle = device;
  info.versions =
      concat(cl::ask<std::string>(cl->clGetPlatformInfo, platform, cl::kPlatformVersion), "\n",
             text(cl::kDriverVersion), "\n", version);
  info.is_gpu = (large(cl::kDeviceType) & cl::kTypeGpu) != 0;
  info.is_cpu = !info.is_gpu && (large(cl::kDeviceType) & cl::kTypeCpu) != 0;
  info.has_float64 = has("cl_khr_fp64");
  info.has_exact_division = (large(cl::kSingleConfig) & cl::kExactDivision) != 0;
  info.has_priorities = has("cl_khr_priority_hints") && properties.major >= 2;
  const auto family = cl::ask<std::string>(cl->clGetPlatformInfo, platform, cl::kPlatformName);
  info.caches_programs = family == "Portable Computing Language";
  info.largest_buffer = large(cl::kLargestBuffer);
  info.largest_group = cl::ask<cl::Size>(cl->clGetDeviceInfo, device, cl::kLargestGroup);
  info.base_alignment = std::max(small(cl::kBaseAlignment) / 8, 8U);
  return info;
}

int rank(const DeviceInfo& device) { return int{device.is_cpu} - int{device.is_gpu}; }

Installed count_devices() {
  const QuietErrors quiet;
  Installed found;
  try {
    // PoCL's handler of SIGFPE lets a kernel divide by zero, as OpenCL demands. Ours never do.
    const SignalGuard signals(SIGFPE);
    const cl::Calls cl;
    const auto platforms = list<cl::Platform>(cl->clGetPlatformIDs);
    for (const cl::Platform platform : platforms) {
      for (const cl::Device device : list<cl::Device>(cl->clGetDeviceIDs, platform, cl::kTypeAll)) {
        try {
          DeviceInfo info = examine(platform, device);
          const auto place = std::ranges::upper_bound(found.devices, rank(info), {}, rank);
          found.devices.insert(place, std::move(info));
        } catch (const DeviceError& reason) {
          found.note += concat(found.note.empty() ? "" : "; ", reason.what());
        }
      }
    }
    if (found.devices.empty() && found.note.empty()) {
      found.note = platforms.empty()
                       ? "the OpenCL loader finds no driver; install your device's, or "
                         "pocl-opencl-icd to run on the CPU, and check with clinfo"
                       : "no OpenCL driver sees a device; check with clinfo";
    }
  } catch (const DeviceError& error) {
    return {{}, error.what()};
  }
  return found;
}

}  // namespace

const Installed& installed() {
  static constinit std::atomic<const Installed*> known{nullptr};
  if (const Installed* counted = known) return *counted;
  if (cl::spoiled_by_fork()) {  // Another thread was in the middle of it, and is gone.
    static const auto* const refusal = new Installed(count_devices());
    return *refusal;
  }
  static const auto* const counted = new Installed(count_devices());
  return *(known = counted);
}

}  // namespace devhal::detail::opencl
