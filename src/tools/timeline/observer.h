#pragma once

#include "tools/timeline/log.h"

namespace devhal::detail::trace {

/// `limit` is the most bytes that the log may take. Throws DeviceError if a trace is on.
void start_recording(std::size_t limit);
/// The work that is not complete is left out.
Log stop_recording();

}  // namespace devhal::detail::trace
