#pragma once

#include "devhal/memory.h"

namespace devhal::detail::cpu {

/// The cores that this process can keep busy, by its affinity mask and cgroup quota. At least 1.
int usable_cores();

/// Physical memory, capped by the cgroup limit. Reclaimable file cache counts as free.
MemoryInfo system_memory();

}  // namespace devhal::detail::cpu
