#pragma once

#include <cstdint>
#include <memory>

#include "core/address.h"
#include "devhal/buffer.h"
#include "stream/device_state.h"

// Memory that belongs to other libraries.
//
// Imports may overlap in any way, so all those of a device share one history, in which a range is
// a range of addresses; where handles are opaque, all those of one handle do. Each has a record of
// its own only to count references.

namespace devhal::detail {

/// A block over `bytes` (not 0) at a canonical address, which `owner` keeps valid. The owner is
/// dropped once the last reference is gone and the queued uses of the bytes are complete.
BlockRef import_block(DeviceState& device, Address address, std::size_t bytes,
                      std::shared_ptr<void> owner);

}  // namespace devhal::detail
