#pragma once

#include <string>
#include <vector>

#include "devhal/device.h"
#include "drivers/opencl/api/cl.h"

namespace devhal::detail::opencl {

/// What is known of a device before it is opened.
struct DeviceInfo {
  cl::Platform platform = nullptr;
  cl::Device handle = nullptr;
  DeviceProperties properties;
  std::string versions;  ///< Of the platform, the driver and the device.
  bool is_cpu = false;
  bool is_gpu = false;
  bool has_float64 = false;
  bool has_exact_division = false;  ///< For float32.
  bool has_priorities = false;
  /// PoCL keeps compiled programs itself, and compiles one again to hand it out.
  bool caches_programs = false;
  std::size_t largest_buffer = 0;
  std::size_t largest_group = 0;
  std::size_t base_alignment = 0;  ///< Of a sub-buffer, in bytes.
};

struct Installed {
  /// The usable devices of all platforms: GPUs first and CPUs last, else in the loader's order.
  std::vector<DeviceInfo> devices;
  /// With no device, why not and what to do. Otherwise the ones that were left out, if any.
  std::string note;
};

/// The first call starts every vendor's driver. Does not throw.
const Installed& installed();

}  // namespace devhal::detail::opencl
