#pragma once

#include "tools/timeline/recording.h"

// The user's ranges, and the work that is queued in them.

namespace devhal::detail::trace {

/// Adds work to the open ranges of the calling thread and of its running task. The recording is
/// locked.
void add_to_ranges(Recording& recording, StreamState& stream, std::uint64_t seq);

}  // namespace devhal::detail::trace
