#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "devhal/export.h"
#include "devhal/settings.h"
#include "pool/pool.h"
#include "tools/replay/trace.h"

namespace devhal::detail {

struct ReplayResult {
  std::size_t peak_reserved = 0;
  double seconds = 0;
};

/// Told now and then how many events have been played.
using Progress = std::function<void(std::size_t events)>;

/// Replays a trace through a pool of its own: on host memory, writing to every page of each
/// block, or on a `simulated` device of unlimited size. Throws ValueError or OutOfMemoryError.
DEVHAL_API ReplayResult replay(const Trace& trace, const Settings& settings, bool simulated,
                               const Progress& progress = {});

/// Writes to each 4 KiB page of a block.
inline void touch(void* block, std::size_t bytes) {
  auto* data = static_cast<volatile char*>(block);
  for (std::size_t at = 0; at < bytes; at += 4096) data[at] = 1;
  data[bytes - 1] = 1;
}

/// Plays a trace, then frees what it leaves live. `allocate(bytes)` returns a pointer.
template <class Allocate, class Free>
void play(const Trace& trace, Allocate allocate, Free free) {
  std::vector<decltype(allocate(1))> blocks(trace.slots());
  for (const Trace::Event& event : trace.events()) {
    if (event.bytes != 0) {
      blocks[event.slot] = allocate(event.bytes);
    } else {
      free(blocks[event.slot]);
      blocks[event.slot] = nullptr;
    }
  }
  for (auto* block : blocks) {
    if (block != nullptr) free(block);
  }
}

void play(const Trace& trace, Pool& pool, bool touches, const Progress& progress = {});

}  // namespace devhal::detail
