#pragma once

#include <array>
#include <vector>

#include "devhal/c_api.h"
#include "devhal/devhal.h"

// What every function of the C ABI shares: its handles, its checks and its way to fail.

struct devhal_stream {
  devhal::Stream value;
};
struct devhal_event {
  devhal::Event value;
};
struct devhal_buffer {
  devhal::Buffer value;
};
struct devhal_tensor {
  devhal::Tensor value;
};

namespace devhal::detail::c {

/// Notes the exception in flight as the thread's last error.
devhal_status fail(const char* function) noexcept;

template <class Body>
devhal_status guarded(const char* function, Body body) noexcept {
  try {
    body();
    return DEVHAL_OK;
  } catch (...) {
    return fail(function);
  }
}

[[noreturn]] void refuse_null(const char* names, std::size_t index);

/// `names` lists the pointers, with commas between.
template <class... Pointers>
void require(const char* names, Pointers... pointers) {
  std::size_t index = 0;
  ((pointers == nullptr ? refuse_null(names, index) : void(++index)), ...);
}

/// Throws ValueError, naming the first of the arguments that is null.
#define DEVHAL_REQUIRE(...) ::devhal::detail::c::require(#__VA_ARGS__, __VA_ARGS__)

inline Device device_of(devhal_device_type type, std::int32_t id) {
  return {static_cast<DeviceType>(type), id};
}
inline void give(Device device, devhal_device_type* type, std::int32_t* id) {
  *type = static_cast<devhal_device_type>(device.type());
  *id = device.id();
}
/// In the order of `DEVHAL_STAT_`.
inline void give(const MemoryStats& stats, std::size_t* values, std::size_t count) {
  if (count != 0) DEVHAL_REQUIRE(values);
  const std::array known = {stats.allocated,      stats.pending,       stats.idle, stats.reserved,
                            stats.peak_allocated, stats.peak_reserved, stats.limit};
  for (std::size_t i = 0; i < count; ++i) values[i] = i < known.size() ? known[i] : 0;
}
inline Timeout timeout_of(double seconds) {
  return seconds == DEVHAL_FOREVER ? Timeout() : Timeout(seconds);
}
inline const char* or_empty(const char* text) { return text != nullptr ? text : ""; }
DType to_dtype(devhal_dtype dtype);
Shape shape_of(const std::int64_t* extents, std::size_t rank);
std::vector<Region> regions_of(devhal_tensor* const* tensors, std::size_t count);

/// Makes a stream the current one for a call's work on `memory`. Throws if it cannot run that.
StreamGuard select(const devhal_stream* stream, Device memory);

}  // namespace devhal::detail::c
