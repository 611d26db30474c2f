#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <mutex>
#include <random>
#include <stdexcept>
#include <thread>

#include "devhal/buffer.h"
#include "drivers/cpu/memory/host_memory.h"
#include "pool/pool.h"
#include "tables.h"

namespace devhal::bench {
namespace {

using namespace detail;

/// Each step frees a random live block and allocates one of a log-uniform size.
struct Mix {
  const char* name;
  double smallest;
  double largest;
  std::size_t live;
};

constexpr std::array<Mix, 5> kMixes{{{"16 B to 1 KiB", 16, 0x1p10, 100},
                                     {"64 B to 4 KiB", 64, 0x1p12, 100},
                                     {"64 B to 64 KiB", 64, 0x1p16, 100},
                                     {"64 B to 1 MiB", 64, 0x1p20, 100},
                                     {"1 to 32 MiB", 0x1p20, 0x1p25, 30}}};

constexpr int kRounds = 50;

class IdleStream final : public Timeline {
  bool poll(std::uint64_t) noexcept override { return true; }
  void await(std::uint64_t) override {}
};

/// Nanoseconds for each pair, in the median round of the slowest thread.
template <class Allocate, class Free>
double time_pairs(const Mix& mix, std::size_t live, int threads, int rounds, Allocate allocate,
                  Free free) {
  constexpr std::size_t kSteps = 1 << 14;
  std::barrier start(threads);
  std::vector<double> medians(static_cast<std::size_t>(threads));
  const auto work = [&](std::size_t thread) {
    std::mt19937_64 random(thread);
    std::vector<std::pair<std::uint32_t, std::uint32_t>> steps(kSteps);
    for (auto& [slot, bytes] : steps) {
      const double place = std::uniform_real_distribution()(random);
      slot = static_cast<std::uint32_t>(random() % live);
      bytes =
          static_cast<std::uint32_t>(mix.smallest * std::pow(mix.largest / mix.smallest, place));
    }
    std::vector<decltype(allocate(thread, 1))> blocks(live);
    for (std::size_t i = 0; i < live; ++i) blocks[i] = allocate(thread, steps[i].second);
    std::vector<double> times;
    for (int round = -rounds; round < rounds; ++round) {
      start.arrive_and_wait();
      const auto begin = std::chrono::steady_clock::now();
      for (const auto& [slot, bytes] : steps) {
        free(thread, blocks[slot]);
        blocks[slot] = allocate(thread, bytes);
      }
      const std::chrono::duration<double, std::nano> time =
          std::chrono::steady_clock::now() - begin;
      if (round >= 0) times.push_back(time.count() / kSteps);
    }
    for (auto& block : blocks) free(thread, block);
    std::sort(times.begin(), times.end());
    medians[thread] = times[times.size() / 2];
  };
  {
    std::vector<std::jthread> team;
    team.reserve(medians.size());
    for (std::size_t thread = 0; thread < medians.size(); ++thread) team.emplace_back(work, thread);
  }
  return *std::max_element(medians.begin(), medians.end());
}

/// Threads that do not `share` have a pool each: the floor for two on this machine.
double time_pool(const Mix& mix, std::size_t live, int threads, bool share = true) {
  const auto memory = cpu::make_host_memory();
  std::array<IdleStream, 2> streams;
  Pool first("the host", *memory, {});
  Pool second("the host", *memory, {});
  const std::array pools{&first, share ? &first : &second};
  return time_pairs(
      mix, live, threads, kRounds,
      [&](std::size_t thread, std::size_t bytes) {
        return pools[thread]->allocate(bytes, &streams[thread], Readiness::in_order);
      },
      [&](std::size_t thread, Allocation* block) { pools[thread]->free(block); });
}

double time_buffer(const Mix& mix) {
  const double time = time_pairs(
      mix, mix.live, 1, kRounds, [](std::size_t, std::size_t bytes) { return Buffer(bytes); },
      [](std::size_t, Buffer& buffer) { buffer = Buffer(); });
  empty_cache();
  return time;
}

struct NoLock {
  void lock() {}
  void unlock() {}
};

/// With `Lock` held for each call.
template <class Lock>
double time_mimalloc(const Mix& mix) {
  static void* const library = dlopen("libmimalloc.so.2", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  auto* allocate = reinterpret_cast<void* (*)(std::size_t)>(dlsym(library, "mi_malloc"));
  auto* free = reinterpret_cast<void (*)(void*)>(dlsym(library, "mi_free"));
  const int rounds = mix.smallest < 0x1p20 ? kRounds : 2;  // Its large pairs take microseconds.
  Lock lock;
  return time_pairs(
      mix, mix.live, 1, rounds,
      [&](std::size_t, std::size_t bytes) {
        const std::lock_guard guard(lock);
        return allocate(bytes);
      },
      [&](std::size_t, void* block) {
        const std::lock_guard guard(lock);
        free(block);
      });
}

}  // namespace

void print_pairs() {
  std::puts(
      "Nanoseconds a pair, and in brackets over mimalloc's; then over the pool's own.\n"
      "The floor is mimalloc under the pool's lock, which no other thread wants.\n\n"
      "| Sizes | Live blocks | mimalloc | Floor | Pool | Buffer | 10x the blocks | 2 threads "
      "| 2 threads, a pool each |\n|---|---|---|---|---|---|---|---|---|");
  for (const Mix& mix : kMixes) {
    std::array<double, 7> best{};
    best.fill(HUGE_VAL);
    for (int repeat = 0; repeat < 3; ++repeat) {
      const std::array times{time_mimalloc<NoLock>(mix),        time_mimalloc<SpinLock>(mix),
                             time_pool(mix, mix.live, 1),       time_buffer(mix),
                             time_pool(mix, 10 * mix.live, 1),  time_pool(mix, mix.live, 2),
                             time_pool(mix, mix.live, 2, false)};
      for (std::size_t i = 0; i < best.size(); ++i) best[i] = std::min(best[i], times[i]);
    }
    const auto [peer, floor, own, buffer, many, shared, apart] = best;
    std::printf("| %s | %zu | %.1f | %.1f | %.1f (%.2f) | %.1f (%.2f) | %.2f | %.2f | %.2f |\n",
                mix.name, mix.live, peer, floor, own, own / peer, buffer, buffer / peer, many / own,
                shared / own, apart / own);
  }
}

}  // namespace devhal::bench
