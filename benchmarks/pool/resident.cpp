#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "drivers/cpu/memory/cgroup.h"
#include "tables.h"
#include "tools/replay/replay.h"
#include "workloads.h"

namespace devhal::bench {
namespace {

struct Allocator {
  const char* name;
  std::optional<PoolKind> kind;
  const char* library = nullptr;  ///< Preloaded in place of malloc.
};

constexpr std::array<Allocator, 7> kAllocators{{{"remap", PoolKind::remap},
                                                {"glibc", {}},
                                                {"tcmalloc", {}, "libtcmalloc_minimal.so.4"},
                                                {"jemalloc", {}, "libjemalloc.so.2"},
                                                {"mimalloc", {}, "libmimalloc.so.2"},
                                                {"naive", PoolKind::naive},
                                                {"round", PoolKind::round}}};

std::size_t status_bytes(const char* key) {
  return detail::cpu::read_number("/proc/self/status", key).value() * 1024;
}

struct Cell {
  double seconds = HUGE_VAL;
  double ratio = 0;
};

std::optional<Cell> run_cell(const Allocator& allocator, std::string workload) {
  std::string preload = "LD_PRELOAD=";
  if (allocator.library != nullptr) preload += allocator.library;
  std::string self = "/proc/self/exe";
  std::string table = "cell";
  std::string name = allocator.name;
  const std::array<char*, 5> arguments{self.data(), table.data(), name.data(), workload.data()};
  const std::array<char*, 2> environment{preload.data()};
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return {};
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    execve(self.c_str(), arguments.data(), environment.data());
    _exit(1);
  }
  close(ends[1]);
  std::array<char, 64> text{};
  const bool answered = read(ends[0], text.data(), text.size() - 1) > 0;
  close(ends[0]);
  if (child < 0 || waitpid(child, nullptr, 0) != child || !answered) return {};
  char* rest = nullptr;
  const double seconds = std::strtod(text.data(), &rest);
  return Cell{seconds, std::strtod(rest, nullptr)};
}

/// On a virtual machine, memory that no process has used lately is several times slower to touch.
/// So each cell is the best of three runs.
void print_cell(const Allocator& allocator, const std::string& workload) {
  Cell best;
  for (int run = 0; run < 3; ++run) {
    const std::optional<Cell> cell = run_cell(allocator, workload);
    if (!cell) throw std::runtime_error(std::string("the replay failed with ") + allocator.name);
    if (cell->seconds < best.seconds) best = *cell;
  }
  std::printf(" %.2f s, %.3f |", best.seconds, best.ratio);
}

void* touched_malloc(std::size_t bytes) {
  void* block = std::malloc(bytes);
  if (block == nullptr) throw std::bad_alloc();
  detail::touch(block, bytes);
  return block;
}

}  // namespace

void print_resident_cell(const std::string& name, const std::string& path) {
  const auto* allocator = std::find_if(kAllocators.begin(), kAllocators.end(),
                                       [&](const Allocator& each) { return name == each.name; });
  if (allocator == kAllocators.end()) throw std::runtime_error("no allocator is called " + name);
  if (allocator->library != nullptr &&
      dlopen(allocator->library, RTLD_NOW | RTLD_NOLOAD) == nullptr) {
    throw std::runtime_error(name + " is not installed");
  }
  const detail::Workload workload = load_workload(path);
  std::ofstream("/proc/self/clear_refs") << 5;  // Resets the peak.
  const std::size_t before = status_bytes("VmRSS:");
  double seconds = 0;
  if (allocator->kind) {
    seconds = detail::replay(workload, {.pool = allocator->kind}, false).seconds;
  } else {
    const auto start = std::chrono::steady_clock::now();
    detail::play(workload, touched_malloc, [](void* block) { std::free(block); });
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::printf("%f %f\n", seconds,
              mebibytes(status_bytes("VmHWM:") - before) / mebibytes(workload.peak_live()));
}

void print_resident(const std::vector<std::string>& workloads) {
  std::printf(
      "Time with every page touched, and peak resident size over peak live: each allocator's best "
      "of three runs.\n\n| Trace |");
  for (const Allocator& allocator : kAllocators) std::printf(" %s |", allocator.name);
  std::puts("\n|---|---|---|---|---|---|---|---|");
  for (const std::string& workload : workloads) {
    std::printf("| %s |", base_name(workload).c_str());
    for (const Allocator& allocator : kAllocators) print_cell(allocator, workload);
    std::puts("");
  }
}

}  // namespace devhal::bench
