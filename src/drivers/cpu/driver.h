#pragma once

#include <memory>

#include "core/driver.h"

namespace devhal::detail::cpu {

/// Its queues do the work inside each call. It counts one device but opens any id: each is a
/// logical device with its own memory, and all share the driver's compute pool.
std::unique_ptr<Driver> make_driver();

struct Loops;
/// With the given inner loops, in place of the fastest that the processor has.
std::unique_ptr<Driver> make_driver(const Loops& loops);

}  // namespace devhal::detail::cpu
