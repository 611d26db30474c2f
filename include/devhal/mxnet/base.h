#pragma once

// Unlike the rest of devhal, the MXNet headers need only C++11.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <ostream>
#include <string>

#include "devhal/export.h"

namespace mxnet {

/// The two kinds of processor. `kDevMask` is what `Context::dev_mask` gives for each.
struct DEVHAL_API cpu {
  static const bool kDevCPU = true;
  static const int kDevMask = 1;
};
struct DEVHAL_API gpu {
  static const bool kDevCPU = false;
  static const int kDevMask = 2;
};

/// Names a device, as in MXNet. Making one opens nothing and does not check that it exists.
struct DEVHAL_API Context {
  enum DeviceType { kCPU = 1, kGPU = 2, kCPUPinned = 3, kCPUShared = 5 };

  static const int32_t kMaxDevType = 6;
  static const int32_t kMaxDevID = 16;

  DeviceType dev_type;
  int32_t dev_id;

  Context() : dev_type(kCPU), dev_id(0) {}

  /// A negative id means 0, or for GPU and pinned memory the current device's if that is a GPU.
  static Context Create(DeviceType dev_type, int32_t dev_id = -1);
  static Context CPU(int32_t dev_id = 0) { return Create(kCPU, dev_id); }
  static Context GPU(int32_t dev_id = -1) { return Create(kGPU, dev_id); }
  static Context CPUPinned(int32_t dev_id = -1) { return Create(kCPUPinned, dev_id); }
  static Context CPUShared(int32_t dev_id = 0) { return Create(kCPUShared, dev_id); }
  /// Reads what `<<` writes, such as "gpu(1)". Throws devhal::ValueError.
  static Context FromString(const std::string& str);

  static bool GPUDriverPresent();
  /// 0 if there is no CUDA driver or no device.
  static int32_t GetGPUCount();
  static int32_t GetGPUStreamsPerWorker();
  static void GetGPUMemoryInformation(int dev, uint64_t* free, uint64_t* total);

  DeviceType dev_mask() const {
    return dev_type == kCPUPinned || dev_type == kCPUShared ? kCPU : dev_type;
  }
  int real_dev_id() const { return dev_type == kCPUPinned || dev_type == kGPU ? dev_id : 0; }

  /// `Stream` is dmlc::Stream, or anything with its `Write` and `Read`.
  template <class Stream>
  void Save(Stream* strm) const {
    strm->Write(&dev_type, sizeof dev_type);
    strm->Write(&dev_id, sizeof dev_id);
  }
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

DEVHAL_API std::ostream& operator<<(std::ostream& out, const Context& ctx);

}  // namespace mxnet

namespace std {

template <>
struct hash<mxnet::Context> {
  size_t operator()(const mxnet::Context& ctx) const noexcept {
    return hash<uint64_t>()(static_cast<uint64_t>(ctx.dev_type) << 32 |
                            static_cast<uint32_t>(ctx.dev_id));
  }
};

}  // namespace std
