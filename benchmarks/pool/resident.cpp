#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "drivers/cpu/memory/cgroup.h"
#include "replay/replay.h"
#include "tables.h"
#include "workloads.h"

namespace devhal::bench {
namespace {

struct Allocator {
  const char* name;
  std::optional<PoolKind> kind;
  const char* library = nullptr;  ///< Preloaded in place of malloc.
};

constexpr std::array<Allocator, 6> kAllocators{{{"remap", PoolKind::remap},
                                                {"glibc", {}},
                                                {"jemalloc", {}, "libjemalloc.so.2"},
                                                {"mimalloc", {}, "libmimalloc.so.2"},
                                                {"naive", PoolKind::naive},
                                                {"round", PoolKind::round}}};

std::size_t status_bytes(const char* key) {
  return detail::cpu::read_number("/proc/self/status", key).value() * 1024;
}

void run_cell(const Allocator& allocator, std::string trace) {
  std::string preload = "LD_PRELOAD=";
  if (allocator.library != nullptr) preload += allocator.library;
  std::string self = "/proc/self/exe";
  std::string table = "cell";
  std::string name = allocator.name;
  const std::array<char*, 5> arguments{self.data(), table.data(), name.data(), trace.data()};
  const std::array<char*, 2> environment{preload.data()};
  std::fflush(stdout);
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, self.c_str(), nullptr, nullptr, arguments.data(), environment.data()) !=
          0 ||
      waitpid(child, &status, 0) != child || status != 0) {
    std::printf(" failed |");
  }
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
  const detail::Trace trace = load_trace(path);
  std::ofstream("/proc/self/clear_refs") << 5;  // Resets the peak.
  const std::size_t before = status_bytes("VmRSS:");
  double seconds = 0;
  if (allocator->kind) {
    seconds = detail::replay(trace, {.pool = allocator->kind}, false).seconds;
  } else {
    const auto start = std::chrono::steady_clock::now();
    detail::play(trace, touched_malloc, [](void* block) { std::free(block); });
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::printf(" %.2f s, %.3f |", seconds,
              mebibytes(status_bytes("VmHWM:") - before) / mebibytes(trace.peak_live()));
}

void print_resident(const std::vector<std::string>& traces) {
  std::printf("Time with every page touched, and peak resident size over peak live.\n\n| Trace |");
  for (const Allocator& allocator : kAllocators) std::printf(" %s |", allocator.name);
  std::puts("\n|---|---|---|---|---|---|---|");
  for (const std::string& trace : traces) {
    std::printf("| %s |", base_name(trace).c_str());
    for (const Allocator& allocator : kAllocators) run_cell(allocator, trace);
    std::puts("");
  }
}

}  // namespace devhal::bench
