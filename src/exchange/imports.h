#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "core/address.h"
#include "devhal/buffer.h"

// Memory that belongs to other libraries.
//
// Imports may overlap in any way, so all those of a device share one history, in which a range is
// a range of addresses; where handles are opaque, all those of one handle do. Each has a record of
// its own only to count references.

namespace devhal::detail {

class DeviceState;

/// A block over `bytes` (not 0) at a canonical address, which `owner` keeps valid.
BlockRef import_block(DeviceState& device, Address address, std::size_t bytes,
                      std::shared_ptr<void> owner);

/// For the last reference. The owner is dropped now or, by a thread that runs only while there
/// are such owners, when the queued uses of its bytes are complete.
void release_import(Allocation* block) noexcept;

// For a fork. The last two are the child's.
std::mutex& imports_mutex();
/// Their work goes on in the parent only.
void forget_released_imports();
void visit_address_spaces(const std::function<void(Allocation&)>& visit);

}  // namespace devhal::detail
