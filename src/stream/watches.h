#pragma once

#include <cstdint>
#include <functional>

#include "core/point.h"

// Waits that block no thread of the user's. One thread serves them all: it sleeps until some
// watched point is issued, and polls only those that an accelerator is still working on.

namespace devhal::detail {

/// Has that thread call `done`, under no lock, once `point` is complete. `done` must not throw or
/// block for long. A forked child calls none of its parent's. Returns a number for `unwatch`.
/// Throws DeviceError if there is no thread to be had.
std::uint64_t watch(Point point, std::function<void()> done);
/// Drops the function, unless it has been taken to be called.
void unwatch(Point point, std::uint64_t number) noexcept;

}  // namespace devhal::detail
