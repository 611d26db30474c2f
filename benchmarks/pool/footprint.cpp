#include <algorithm>
#include <cstdio>
#include <functional>

#include "counted_memory.h"
#include "devhal/error.h"
#include "tables.h"
#include "tools/replay/replay.h"
#include "torch_model.h"
#include "workloads.h"

namespace devhal::bench {
namespace {

using namespace detail;

constexpr std::size_t kMiB = std::size_t{1} << 20;

/// The peak reserved bytes under a limit, or nothing if the workload does not finish.
using Contender = std::function<std::optional<std::size_t>(const Workload&, std::size_t)>;

Contender pool(PoolKind kind) {
  return [kind](const Workload& workload, std::size_t limit) -> std::optional<std::size_t> {
    try {
      return replay(workload, {.memory_limit = limit, .pool = kind}, true).peak_reserved;
    } catch (const OutOfMemoryError&) {
      return {};
    }
  };
}

Contender torch_model(bool expandable) {
  return [expandable](const Workload& workload, std::size_t limit) {
    return torch_model_peak(workload, expandable, limit);
  };
}

/// By bisection, which is approximate: a higher limit can fail where a lower one does not.
std::size_t least_limit(const Contender& contender, const Workload& workload, std::size_t enough) {
  for (std::size_t short_of = workload.peak_live(); enough - short_of > kMiB;) {
    const std::size_t middle = (short_of + enough) / 2;
    (contender(workload, middle) ? enough : short_of) = middle;
  }
  return enough;
}

double over_live(std::size_t bytes, const Workload& workload) {
  return mebibytes(bytes) / mebibytes(workload.peak_live());
}

double target_for(const Workload& workload) { return 1.03 + over_live(16 * kMiB, workload); }

}  // namespace

void print_footprint(const std::vector<std::string>& workloads) {
  std::puts(
      "Peak reserved over peak live, and in brackets the least limit that suffices.\n\n"
      "| Trace | Live, MiB | Target | remap | segment | naive | round | PyTorch model "
      "| Expandable model |\n|---|---|---|---|---|---|---|---|---|");
  for (const std::string& name : workloads) {
    const Workload workload = load_workload(name);
    std::printf("| %s | %.0f | %.3f |", base_name(name).c_str(), mebibytes(workload.peak_live()),
                target_for(workload));
    for (const Contender& contender :
         {pool(PoolKind::remap), pool(PoolKind::segment), pool(PoolKind::naive),
          pool(PoolKind::round), torch_model(false), torch_model(true)}) {
      const std::size_t peak = contender(workload, std::size_t{1} << 44).value();
      std::printf(" %.3f (%.2f) |", over_live(peak, workload),
                  over_live(least_limit(contender, workload, peak), workload));
    }
    std::puts("");
  }
}

void print_seeds() {
  constexpr unsigned kSeeds = 100;
  std::printf(
      "Peak reserved over peak live, for %u seeds.\n\n"
      "| Trace | Mean target | Mean | Worst | Seeds within target |\n|---|---|---|---|---|\n",
      kSeeds);
  for (const std::string& name : synthetic_names()) {
    double targets = 0;
    double ratios = 0;
    double worst = 0;
    int met = 0;
    for (unsigned seed = 1; seed <= kSeeds; ++seed) {
      const Workload workload = load_workload(name, seed);
      const double ratio = over_live(replay(workload, {}, true).peak_reserved, workload);
      targets += target_for(workload);
      ratios += ratio;
      worst = std::max(worst, ratio);
      met += ratio <= target_for(workload) ? 1 : 0;
    }
    std::printf("| %s | %.3f | %.3f | %.3f | %d |\n", name.c_str(), targets / kSeeds,
                ratios / kSeeds, worst, met);
  }
}

void print_settling(const std::vector<std::string>& workloads) {
  constexpr int kMostRuns = 300;
  constexpr int kQuietRuns = 20;
  std::puts(
      "| Trace | First run: reserved over live | Pages moved | Runs until no driver call "
      "| Then: reserved over live | Pages moved in a run |\n|---|---|---|---|---|---|");
  for (const std::string& name : workloads) {
    const Workload workload = load_workload(name);
    CountedMemory memory;
    Pool pool("simulated", memory, {});
    play(workload, pool, false);
    std::printf("| %s | %.3f | %zu |", base_name(name).c_str(),
                over_live(pool.stats().peak_reserved, workload), memory.moved / (2 * kMiB));
    int last_busy = 1;
    for (int run = 2; run <= last_busy + kQuietRuns && last_busy < kMostRuns; ++run) {
      memory.calls = memory.moved = 0;
      play(workload, pool, false);
      if (memory.calls != 0) last_busy = run;
    }
    std::printf(" %s%d | %.3f | %zu |\n", last_busy >= kMostRuns ? "over " : "", last_busy,
                over_live(pool.stats().peak_reserved, workload), memory.moved / (2 * kMiB));
  }
}

}  // namespace devhal::bench
