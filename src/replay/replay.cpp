#include "replay/replay.h"

#include <chrono>

#include "drivers/cpu/memory/host_memory.h"
#include "memory/block.h"
#include "replay/simulated_memory.h"

namespace devhal::detail {

void play(const Trace& trace, Pool& pool, bool touches) {
  const auto allocate = [&](std::size_t bytes) {
    Allocation* block = pool.allocate(bytes, nullptr, Readiness::now);
    if (touches) touch(block->address.pointer(), bytes);
    return block;
  };
  play(trace, allocate, [&](Allocation* block) { pool.free(block); });
}

ReplayResult replay(const Trace& trace, const Settings& settings, bool simulated) {
  const auto memory =
      simulated ? make_simulated_memory({}, kLargestBlock, true) : cpu::make_host_memory();
  Pool pool(simulated ? "the simulated device" : "the host", *memory,
            {.kind = settings.pool.value_or(PoolKind::remap),
             .memory_limit = settings.memory_limit.value_or(Settings::kDefaultLimit),
             .cache_limit = settings.cache_limit.value_or(Settings::kDefaultLimit)});
  const auto start = std::chrono::steady_clock::now();
  play(trace, pool, !simulated);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return {trace.events().size(), trace.peak_live(), pool.stats().peak_reserved, time.count()};
}

ReplayResult replay_file(const std::string& path, const Settings& settings, bool simulated) {
  return replay(read_trace(path), settings, simulated);
}

}  // namespace devhal::detail
