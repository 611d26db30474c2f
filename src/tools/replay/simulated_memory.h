#pragma once

#include <cstddef>
#include <memory>

#include "core/memory_source.h"

namespace devhal::detail {

/// A device of `total` bytes that only counts them. Its addresses lead nowhere.
std::unique_ptr<MemorySource> make_simulated_memory(MemorySource::Traits traits, std::size_t total,
                                                    bool virtual_memory);

}  // namespace devhal::detail
