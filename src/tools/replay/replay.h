#pragma once

#include <cstddef>
#include <vector>

#include "devhal/detail/replay.h"
#include "devhal/settings.h"
#include "pool/pool.h"
#include "tools/replay/workload.h"

namespace devhal::detail {

/// As the `replay` that takes events.
ReplayResult replay(const Workload& workload, const Settings& settings, bool simulated,
                    const ReplayProgress& progress = {});

/// Writes to each 4 KiB page of a block.
inline void touch(void* block, std::size_t bytes) {
  auto* data = static_cast<volatile char*>(block);
  for (std::size_t at = 0; at < bytes; at += 4096) data[at] = 1;
  data[bytes - 1] = 1;
}

/// Plays a workload, then frees what it leaves live. `allocate(bytes)` returns a pointer.
template <class Allocate, class Free>
void play(const Workload& workload, Allocate allocate, Free free) {
  std::vector<decltype(allocate(1))> blocks(workload.slots());
  for (const AllocationEvent& event : workload.events()) {
    if (event.bytes != 0) {
      blocks[event.block] = allocate(event.bytes);
    } else {
      free(blocks[event.block]);
      blocks[event.block] = nullptr;
    }
  }
  for (auto* block : blocks) {
    if (block != nullptr) free(block);
  }
}

void play(const Workload& workload, Pool& pool, bool touches, const ReplayProgress& progress = {});

}  // namespace devhal::detail
