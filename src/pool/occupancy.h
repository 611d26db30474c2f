#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/address.h"
#include "core/observer.h"

// What a pool holds.

namespace devhal::detail {

/// A live block, or a stretch of reserved memory.
struct Span {
  Address address;
  std::size_t bytes = 0;
  std::uint32_t site = 0;  ///< The call site that allocated a block; 0 if it is not known.
  PoolName pool = {};
};

/// Each list is in the order of addresses.
struct Occupancy {
  std::vector<Span> segments;
  std::vector<Span> blocks;
};

class Arenas;

/// They have no sites. The arenas are locked and flushed.
std::vector<Span> live_blocks(const Arenas& arenas);
void sort_by_address(std::vector<Span>& spans);

}  // namespace devhal::detail
