#include "tools/replay/replay.h"

#include <chrono>

#include "drivers/cpu/memory/host_memory.h"
#include "drivers/cpu/memory/system.h"
#include "pool/block.h"
#include "tools/replay/simulated_memory.h"

namespace devhal::detail {

void play(const Workload& workload, Pool& pool, bool touches, const ReplayProgress& progress) {
  constexpr std::size_t kReportEvery = 4096;  // Pages written, or calls.
  std::size_t played = 0;
  std::size_t effort = 0;
  const auto allocate = [&](std::size_t bytes) {
    Allocation* block = pool.allocate(bytes, nullptr, Readiness::now);
    if (touches) touch(block->address.pointer(), bytes);
    ++played;
    effort += 1 + (touches ? bytes / 4096 : 0);
    if (effort >= kReportEvery && progress) {
      effort = 0;
      progress(played);
    }
    return block;
  };
  play(workload, allocate, [&](Allocation* block) {
    pool.free(block);
    ++played;
  });
}

ReplayResult replay(const Workload& workload, const Settings& settings, bool simulated,
                    const ReplayProgress& progress) {
  const auto memory =
      simulated ? make_simulated_memory({}, kLargestBlock, true) : cpu::make_host_memory();
  const PoolSettings asked{.kind = settings.pool.value_or(PoolKind::remap),
                           .memory_limit = settings.memory_limit.value_or(Settings::kDefaultLimit),
                           .cache_limit = settings.cache_limit.value_or(Settings::kDefaultLimit),
                           .memory_share = settings.memory_share,
                           .cache_share = settings.cache_share};
  // The simulated device has no size of its own, so a share is always one of the host.
  Pool pool(simulated ? "the simulated device" : "the host", *memory,
            asked.in_bytes(cpu::system_memory().total));
  const auto start = std::chrono::steady_clock::now();
  play(workload, pool, !simulated, progress);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return {pool.stats().peak_reserved, time.count()};
}

ReplayResult replay(std::span<const AllocationEvent> events, const Settings& settings,
                    bool simulated, const ReplayProgress& progress) {
  return replay(Workload(events), settings, simulated, progress);
}

}  // namespace devhal::detail
