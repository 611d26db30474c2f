#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "devhal/export.h"
#include "devhal/settings.h"

// Plays a program's allocations and frees through a pool of its own, for `devhal replay`.
// For the front ends that ship with the library; not a stable interface.

namespace devhal::detail {

struct AllocationEvent {
  std::size_t block;  ///< Less than the number of events. It may be used again after its free.
  std::size_t bytes;  ///< 0 for a free.
};

struct ReplayResult {
  std::size_t peak_reserved = 0;
  double seconds = 0;
};

/// Told now and then how many events have been played.
using ReplayProgress = std::function<void(std::size_t events)>;

/// The most requested bytes that are live at once. Throws ValueError if the events do not pair up.
DEVHAL_API std::size_t peak_live(std::span<const AllocationEvent> events);

/// Replays on host memory, writing to every page of each block, or on a `simulated` device of
/// unlimited size. Throws ValueError or OutOfMemoryError.
DEVHAL_API ReplayResult replay(std::span<const AllocationEvent> events, const Settings& settings,
                               bool simulated, const ReplayProgress& progress);

}  // namespace devhal::detail
