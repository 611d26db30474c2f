// What the size of a GPU's pages costs in memory, and saves in driver calls.

#include <cstdio>

#include "counted_memory.h"
#include "tables.h"
#include "tools/replay/replay.h"
#include "workloads.h"

namespace devhal::bench {

void print_gpu_pages(const std::vector<std::string>& workloads) {
  using Traits = detail::MemorySource::Traits;
  constexpr std::size_t kMiB = std::size_t{1} << 20;
  constexpr int kRuns = 20;
  std::printf(
      "Peak reserved over peak live in the first run, and CUDA's calls in the first run and in "
      "%d.\n\n"
      "| Trace | Target | devhal | 2 MiB pages only | 8 MiB pages | 32 MiB pages "
      "|\n|---|---|---|---|---|---|\n",
      kRuns);
  for (const std::string& name : workloads) {
    const detail::Workload workload = load_workload(name);
    const double live = mebibytes(workload.peak_live());
    std::printf("| %s | %.3f |", base_name(name).c_str(), 1.03 + 16 / live);
    for (const Traits& traits : {Traits{.costly_pages = true, .knows_free = true}, Traits{},
                                 Traits{.page_size = 8 * kMiB}, Traits{.page_size = 32 * kMiB}}) {
      CountedMemory memory(traits);
      detail::Pool pool("simulated", memory, {});
      play(workload, pool, false);
      std::printf(" %.3f, %zu,", mebibytes(pool.stats().peak_reserved) / live, memory.cuda_calls);
      for (int run = 1; run < kRuns; ++run) play(workload, pool, false);
      std::printf(" %zu |", memory.cuda_calls);
    }
    std::puts("");
  }
}

}  // namespace devhal::bench
