#pragma once

// Unlike the rest of devhal, the MXNet headers need only C++11.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <ostream>
#include <string>

#include "devhal/export.h"

namespace mxnet {

/// Stands for the CPU in templates, as in MXNet.
struct DEVHAL_API cpu {
  static const bool kDevCPU = true;  ///< Whether this kind of processor is the CPU.
  static const int kDevMask = 1;     ///< What `Context::dev_mask` gives for host memory.
};
/// Stands for a GPU in templates, as in MXNet.
struct DEVHAL_API gpu {
  static const bool kDevCPU = false;  ///< Whether this kind of processor is the CPU.
  static const int kDevMask = 2;      ///< What `Context::dev_mask` gives for a GPU.
};

/// Names a device, as in MXNet. Making one opens nothing and does not check that it exists.
struct DEVHAL_API Context {
  /// The kinds of memory, with MXNet's numbers: the host's, a CUDA device's, page-locked host
  /// memory, and host memory that other processes can map.
  enum DeviceType { kCPU = 1, kGPU = 2, kCPUPinned = 3, kCPUShared = 5 };

  static const int32_t kMaxDevType = 6;  ///< MXNet's bound on `dev_type`.
  static const int32_t kMaxDevID = 16;   ///< MXNet's bound on `dev_id`; not enforced here.

  DeviceType dev_type;  ///< The kind of device.
  int32_t dev_id;       ///< Which device of that kind.

  /// Names `cpu(0)`.
  Context() : dev_type(kCPU), dev_id(0) {}

  /// Names a device of any kind. A negative id means 0, except that for `kGPU` and `kCPUPinned` it
  /// means the id of devhal's current device if that is a GPU.
  static Context Create(DeviceType dev_type, int32_t dev_id = -1);
  /// Names host memory. Each id has its own pool and statistics.
  static Context CPU(int32_t dev_id = 0) { return Create(kCPU, dev_id); }
  /// Names a CUDA device: by default devhal's current device if that is a GPU, and otherwise GPU 0.
  static Context GPU(int32_t dev_id = -1) { return Create(kGPU, dev_id); }
  /// Names page-locked host memory, with the same default id as `GPU`. On a machine with no GPU,
  /// this is ordinary memory.
  static Context CPUPinned(int32_t dev_id = -1) { return Create(kCPUPinned, dev_id); }
  /// Names host memory that other processes can map.
  static Context CPUShared(int32_t dev_id = 0) { return Create(kCPUShared, dev_id); }
  /// Parses what `<<` writes, such as "gpu(1)". Throws `devhal::ValueError` for other text.
  static Context FromString(const std::string& str);

  /// Whether devhal can use CUDA on this machine.
  static bool GPUDriverPresent();
  /// The number of CUDA devices, or 0 if there is no driver.
  static int32_t GetGPUCount();
  /// 2 if the variable `MXNET_GPU_WORKER_NSTREAMS` is 2 or more, and otherwise 1. The variable has
  /// no other effect.
  static int32_t GetGPUStreamsPerWorker();
  /// Gives the free and total bytes of a GPU, as its driver sees them.
  static void GetGPUMemoryInformation(int dev, uint64_t* free, uint64_t* total);

  /// `kCPU` for every kind of host memory, and `kGPU` for a GPU.
  DeviceType dev_mask() const {
    return dev_type == kCPUPinned || dev_type == kCPUShared ? kCPU : dev_type;
  }
  /// `dev_id` for a GPU or pinned memory, and otherwise 0.
  int real_dev_id() const { return dev_type == kCPUPinned || dev_type == kGPU ? dev_id : 0; }

  /// Writes the type and the id to a `dmlc::Stream`, or to anything with its `Write`.
  template <class Stream>
  void Save(Stream* strm) const {
    strm->Write(&dev_type, sizeof dev_type);
    strm->Write(&dev_id, sizeof dev_id);
  }
  /// Reads what `Save` wrote. Returns false if the stream ends too soon.
  template <class Stream>
  bool Load(Stream* strm) {
    return strm->Read(&dev_type, sizeof dev_type) == sizeof dev_type &&
           strm->Read(&dev_id, sizeof dev_id) == sizeof dev_id;
  }

  bool operator==(const Context& b) const { return dev_type == b.dev_type && dev_id == b.dev_id; }
  bool operator!=(const Context& b) const { return !(*this == b); }
  bool operator<(const Context& b) const {
    return dev_type != b.dev_type ? dev_type < b.dev_type : dev_id < b.dev_id;
  }
};

/// Writes a name such as "gpu(1)".
DEVHAL_API std::ostream& operator<<(std::ostream& out, const Context& ctx);

}  // namespace mxnet

namespace std {

/// Lets a `Context` be the key of an unordered container.
template <>
struct hash<mxnet::Context> {
  size_t operator()(const mxnet::Context& ctx) const noexcept {
    return hash<uint64_t>()(static_cast<uint64_t>(ctx.dev_type) << 32 |
                            static_cast<uint32_t>(ctx.dev_id));
  }
};

}  // namespace std
