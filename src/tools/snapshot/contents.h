#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "devhal/memory.h"
#include "pool/occupancy.h"

// What a pool holds, and how that came about.

namespace devhal::detail {

struct MemoryEvent {
  enum class Op : std::uint8_t { alloc, free, reserve, release, out_of_memory };

  std::int64_t time;  ///< Nanoseconds of the steady clock.
  Span span;
  std::uint32_t caller;  ///< The site of this call. For a free, that is not the block's.
  Op op;
};

/// The most bytes that were live during a recording, and which sites had allocated them.
struct MemoryPeak {
  struct Share {
    std::uint32_t site;
    std::size_t bytes;
    std::size_t blocks;
  };

  std::int64_t time = 0;
  std::uint64_t events = 0;  ///< How many had happened by then, dropped ones included.
  std::size_t bytes = 0;
  std::vector<Share> shares;
};

struct PoolRecording {
  std::int64_t began = 0;
  std::size_t limit = 0;
  std::uint64_t dropped = 0;  ///< Events before the first of `events`.
  std::vector<MemoryEvent> events;
  MemoryPeak peak;
};

struct PoolContents {
  MemoryStats stats;
  Occupancy now;
  std::optional<PoolRecording> recording;  ///< Its events end in `now`.
};

/// The state from which `events` lead to `after`.
Occupancy undo(const std::vector<MemoryEvent>& events, const Occupancy& after);

}  // namespace devhal::detail
