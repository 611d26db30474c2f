#include "drivers/cpu/memory/host_memory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include "base/address_space.h"
#include "base/sanitizer.h"
#include "drivers/cpu/memory/cgroup.h"
#include "drivers/cpu/memory/system.h"

namespace devhal::detail::cpu {
namespace {

constexpr std::size_t kPage = std::size_t{2} << 20;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;
constexpr int kReserved = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr int kReservedInPlace = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
constexpr int kKeepSource = 4;  // MREMAP_DONTUNMAP, which older C libraries lack.

constinit std::atomic<std::size_t> reserved_addresses{0};
constinit std::atomic<bool> has_many_mappings{false};  ///< As of the last count.

void* pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

/// A new mapping that starts at a huge page, or 0.
std::uintptr_t map_aligned(std::size_t bytes, int protection, int flags) {
  if (bytes > SIZE_MAX / 2) return 0;
  const auto small_page = static_cast<std::size_t>(getpagesize());
  bytes = (bytes + small_page - 1) & ~(small_page - 1);
  void* mapping = mmap(nullptr, bytes + kPage, protection, flags, -1, 0);
  if (mapping == MAP_FAILED) return 0;
  const auto first = reinterpret_cast<std::uintptr_t>(mapping);
  const std::uintptr_t base = (first + kPage - 1) & ~(kPage - 1);
  if (base != first) munmap(mapping, base - first);
  munmap(pointer(base + bytes), first + kPage - base);
  return base;
}

/// The source stays mapped, though empty: another thread's mmap would land in a hole.
bool move_page(std::uintptr_t from, std::uintptr_t to) {
  return mremap(pointer(from), kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED | kKeepSource,
                pointer(to)) != MAP_FAILED;
}

bool can_remap() {
  rlimit space{};
  if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY) return false;
  const std::uintptr_t probe = map_aligned(2 * kPage, kReadWrite, kReserved);
  if (probe == 0) return false;
  const bool moved = move_page(probe, probe + kPage);
  munmap(pointer(probe), 2 * kPage);
  return moved;
}

/// Whether the process can afford a call that splits kernel mappings. Half of vm.max_map_count is
/// left to the rest of the program. Counting is slow, so each count pays for many calls.
bool may_split_mappings() {
  constexpr long kMostSplitsPerCall = 4;
  constexpr long kCallsBetweenCounts = 1024;
  static std::atomic<long> allowance{kCallsBetweenCounts};
  const long left = allowance.fetch_sub(1, std::memory_order_relaxed);
  if (left > 0) return true;
  if (left % kCallsBetweenCounts != 0) return false;
  std::ifstream maps("/proc/self/maps");
  const long used = std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  const auto most = static_cast<long>(read_number("/proc/sys/vm/max_map_count").value_or(65530));
  has_many_mappings = used > most / 8;
  const long calls = (most / 2 - used) / kMostSplitsPerCall;
  if (calls < kCallsBetweenCounts) return false;
  allowance.store(calls, std::memory_order_relaxed);
  return true;
}

class HostMemory final : public MemorySource, private VirtualMemory {
 public:
  Traits traits() const override { return {.page_size = kPage, .host_visible = true}; }
  MemoryInfo info() override { return system_memory(); }
  VirtualMemory* virtual_memory() override { return can_remap_ ? this : nullptr; }

  std::uintptr_t allocate(std::size_t bytes) override {
    const Headroom headroom;
    if (!headroom) return 0;
    if (from_heap(bytes)) {
      void* block = nullptr;
      return posix_memalign(&block, 256, bytes) == 0 ? reinterpret_cast<std::uintptr_t>(block) : 0;
    }
    const std::uintptr_t base = map_aligned(bytes, kReadWrite, kAnonymous);
    if (base != 0) madvise(pointer(base), bytes, MADV_HUGEPAGE);
    return base;
  }

  void release(std::uintptr_t handle, std::size_t bytes) noexcept override {
    if (from_heap(bytes)) {
      std::free(pointer(handle));
    } else {
      munmap(pointer(handle), bytes);
    }
  }

 private:
  /// The sanitizer guards only what comes from the heap.
  static bool from_heap(std::size_t bytes) { return bytes < kPage || under_address_sanitizer(); }

  /// All devices together take a quarter of the addresses at most. Later ones use segments.
  std::uintptr_t reserve(std::size_t bytes) override {
    const Headroom headroom;
    if (!headroom || reserved_addresses + bytes > address_space_size() / 4) return 0;
    const std::uintptr_t base = map_aligned(bytes, PROT_NONE, kReserved);
    if (base != 0) reserved_addresses += bytes;
    return base;
  }

  void unreserve(std::uintptr_t base, std::size_t bytes) noexcept override {
    munmap(pointer(base), bytes);
    reserved_addresses -= bytes;
  }

  bool map(std::uintptr_t address, std::size_t bytes) override {
    const Headroom headroom;
    if (!headroom || mprotect(pointer(address), bytes, kReadWrite) != 0) return false;
    madvise(pointer(address), bytes, MADV_HUGEPAGE);  // Small pages serve if this is refused.
    return true;
  }

  // One page a call: before Linux 6.17 a move that spans two kernel mappings fails, and may
  // already have unmapped its target.
  std::size_t move(std::uintptr_t from, std::uintptr_t to, std::size_t bytes) override {
    for (std::size_t done = 0; done < bytes; done += kPage) {
      if (may_split_mappings() && move_page(from + done, to + done)) continue;
      // Closes the hole, if the failure left one. A fresh page then stands in for the old one.
      void* plug = mmap(pointer(to + done), kPage, PROT_NONE, kReserved, -1, 0);
      if (plug != MAP_FAILED && plug != pointer(to + done)) munmap(plug, kPage);
      if (!map(to + done, kPage)) return done;
      vacate(from + done, kPage);
    }
    return bytes;
  }

  void unmap(std::uintptr_t address, std::size_t bytes) noexcept override {
    discard(address, bytes, PROT_NONE);
  }
  void vacate(std::uintptr_t address, std::size_t bytes) noexcept override {
    discard(address, bytes, kReadWrite);
  }

  bool is_crowded() const override { return has_many_mappings; }

  static void discard(std::uintptr_t address, std::size_t bytes, int protection) noexcept {
    // Mapping afresh lets the kernel merge the pieces that moves have made.
    if (!may_split_mappings() ||
        mmap(pointer(address), bytes, protection, kReservedInPlace, -1, 0) == MAP_FAILED) {
      madvise(pointer(address), bytes, MADV_DONTNEED);
    }
  }

  const bool can_remap_ = can_remap();
};

}  // namespace

std::unique_ptr<MemorySource> make_host_memory() { return std::make_unique<HostMemory>(); }

}  // namespace devhal::detail::cpu
