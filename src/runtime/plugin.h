#pragma once

#include <memory>

#include "devhal/mem_pool.h"
#include "stream/device_state.h"

namespace devhal::detail {

/// A user's allocator as a source of one device's segments. Throws ValueError if the device's
/// memory has no addresses.
std::shared_ptr<MemorySource> make_plugin(const PluggableAllocator& allocator, DeviceState& device);

}  // namespace devhal::detail
