#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "devhal/export.h"

namespace devhal {

/// The kinds of device. The first four numbers are MXNet's.
enum class DeviceType : std::int32_t {
  cpu = 1,         ///< The CPU. Each id is a logical device with its own streams and statistics.
  gpu = 2,         ///< A CUDA device.
  cpu_pinned = 3,  ///< Host memory that an accelerator copies without blocking.
  cpu_shared = 5,  ///< Host memory that other processes can map.
  ascend = 7,      ///< An Ascend device.
  opencl = 8,      ///< An OpenCL device.
};

/// Names a device. Making or selecting one opens nothing and does not check that it exists.
class DEVHAL_API Device {
 public:
  /// The CPU with id 0.
  constexpr Device() = default;
  /// Throws ValueError for a negative id.
  Device(DeviceType type, int id = 0);  // NOLINT(google-explicit-constructor)

  /// Reads "cpu", "gpu:1" or "gpu(1)", in any letter case. "cuda" stands for "gpu".
  static Device parse(std::string_view text);
  /// The device of one of MindSpore's targets: "CPU", "GPU", "Ascend" or "OpenCL".
  static Device from_target(std::string_view target, int id = 0);

  /// The kind of device.
  constexpr DeviceType type() const { return type_; }
  /// The device's number among those of its type.
  constexpr int id() const { return id_; }
  /// True where the host can read the device's memory.
  constexpr bool is_host() const {
    return type_ == DeviceType::cpu || type_ == DeviceType::cpu_pinned ||
           type_ == DeviceType::cpu_shared;
  }
  /// The name of its type, such as "gpu".
  const char* type_name() const;
  /// MindSpore's name for its type, such as "GPU"; "CPU" for all host memory.
  const char* target() const;
  /// Its type and id, such as "gpu:1", which `parse` reads.
  std::string str() const;

  friend constexpr auto operator<=>(const Device&, const Device&) = default;

 private:
  DeviceType type_ = DeviceType::cpu;
  int id_ = 0;
};

/// What a device is. A field that has no meaning for a device is 0.
struct DeviceProperties {
  std::string name;                 ///< The driver's name for it.
  int major = 0;                    ///< The first part of CUDA's compute capability.
  int minor = 0;                    ///< The second part.
  bool is_multi_gpu_board = false;  ///< Whether it shares a board with another GPU.
  bool is_integrated = false;       ///< Whether it uses the host's memory.
  int multi_processor_count = 0;    ///< Compute units; on CPU, the cores this process may use.
  std::size_t total_memory = 0;     ///< The size of its memory, in bytes.
  int warp_size = 0;                ///< The number of threads that run in step.
};

/// Sets the default device of the process, which every thread sees.
DEVHAL_API void set_device(Device device);
/// The innermost guard's device, else the default: the last `set_device`, else the environment
/// variable `DEVHAL_DEVICE`, else CPU 0. Code that Python calls sees the calling task's device and
/// stream, unless it sets a guard of its own.
DEVHAL_API Device current_device();

/// True if there is a driver for this type and it sees a device. Opens nothing.
DEVHAL_API bool is_available(DeviceType type);
/// True once a device of this type has been opened by an op, an allocation or a stream.
DEVHAL_API bool is_initialized(DeviceType type);
/// The number of devices of a type; 1 for the CPU. Throws ValueError, with the reason, if the type
/// is not available.
DEVHAL_API int device_count(DeviceType type);
/// Describes a device. Opens nothing.
DEVHAL_API DeviceProperties device_properties(Device device);
/// The architectures that this build's kernels are compiled for; empty on CPU.
DEVHAL_API std::vector<std::string> arch_list(DeviceType type);

/// A limit on a wait, in seconds. An empty one waits for ever.
using Timeout = std::optional<double>;

/// Waits for all work queued so far on every stream of a device.
DEVHAL_API void synchronize(Device device = current_device(), Timeout timeout = {});

/// Selects a device for this thread, until the end of the scope.
class DEVHAL_API DeviceGuard {
 public:
  /// Makes `device` current. The guard must end on the same thread.
  explicit DeviceGuard(Device device);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
};

}  // namespace devhal
