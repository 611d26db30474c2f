#include "drivers/cpu/memory/system.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/affinity.h"
#include "drivers/cpu/memory/cgroup.h"

namespace devhal::detail::cpu {

int usable_cores() {
  double cores = bound_core_count();
  if (const auto quota = cgroup_cores()) cores = std::min(cores, std::ceil(*quota));
  return std::max(1, static_cast<int>(cores));
}

MemoryInfo system_memory() {
  const auto pages = [](int name) {
    return static_cast<std::size_t>(sysconf(name)) * static_cast<std::size_t>(getpagesize());
  };
  const auto available = read_number("/proc/meminfo", "MemAvailable:");
  MemoryInfo memory{.free = available ? *available * 1024 : pages(_SC_AVPHYS_PAGES),
                    .total = pages(_SC_PHYS_PAGES)};
  if (const auto group = cgroup_memory()) {
    memory = {std::min(memory.free, group->free), std::min(memory.total, group->total)};
  }
  return memory;
}

}  // namespace devhal::detail::cpu
