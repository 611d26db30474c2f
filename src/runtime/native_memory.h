#pragma once

#include "devhal/buffer.h"
#include "stream/device_state.h"

namespace devhal::detail {

/// Whether the device's memory has no addresses.
inline bool is_opaque(const DeviceState& device) {
  return !device.device().is_host() && device.memory().traits().opaque;
}

/// Null if the block's memory has no addresses.
inline void* pointer_to(const Allocation& block, std::size_t offset) {
  return is_opaque(device_of(block)) ? nullptr : (block.address + offset).pointer();
}

inline NativeMemory native_memory_of(const Allocation& block, std::size_t offset) {
  const Address address = block.address + offset;
  if (is_opaque(device_of(block))) return {address.handle, address.offset};
  return {address.flat(), 0};
}

}  // namespace devhal::detail
