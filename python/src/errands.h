#pragma once

#include <chrono>
#include <functional>
#include <optional>

namespace devhal::python {

/// Has a background thread run `errand` with the GIL. This is for a caller inside another library,
/// which must not wait for the GIL itself: it may hold a lock that the GIL's holder is waiting for.
///
/// An errand that has not started within `to_start` never does. One that has is waited for, until
/// `to_end` has passed too.
void run_errand(std::function<void()> errand, std::chrono::milliseconds to_start,
                std::optional<std::chrono::milliseconds> to_end = {});

}  // namespace devhal::python
