#include "devhal/detail/host_heap.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "api/raw_memory.h"
#include "base/last_error.h"
#include "base/lifecycle.h"
#include "base/text.h"
#include "runtime/blocks.h"
#include "runtime/registry.h"
#include "runtime/selection.h"

namespace devhal::detail::host_heap {
namespace {

constexpr char kLender = 0;

/// The CSV file of `start_trace`.
struct Trace {
  SpinLock lock;
  std::FILE* file = nullptr;
  std::unordered_map<void*, std::size_t> ids;
  std::size_t count = 0;
};

constinit std::atomic<bool> may_trace{false};

Trace& trace() {
  static auto* const state = new Trace;
  return *state;
}

struct TraceAcrossFork final : Participant {
  TraceAcrossFork() noexcept : Participant(LockRank::leaf) {}

  void before_fork() noexcept override {
    trace().lock.lock();
    if (trace().file != nullptr) std::fflush(trace().file);
  }
  void after_fork(bool in_child) noexcept override {
    if (in_child) trace().file = nullptr;  // The file stays the parent's.
    trace().lock.unlock();
  }
} trace_across_fork;

[[gnu::noinline]] void trace_allocation(void* data, std::size_t bytes) {
  Trace& state = trace();
  const std::lock_guard lock(state.lock);
  if (state.file == nullptr) return;
  const std::size_t id = state.ids[data] = ++state.count;
  std::fprintf(state.file, "alloc,%zu,%zu\n", id, bytes);
}

[[gnu::noinline]] void trace_free(void* data) noexcept {
  Trace& state = trace();
  const std::lock_guard lock(state.lock);
  const auto traced = state.ids.extract(data);
  if (traced && state.file != nullptr) std::fprintf(state.file, "free,%zu,\n", traced.mapped());
}

/// Writes over the pages that are in memory, and has the kernel zero the rest if they are touched.
/// Those may be swapped out rather than new, so they cannot just be left.
void zero(std::byte* data, std::size_t bytes) {
  constexpr std::size_t kWorthAsking = std::size_t{128} << 10;
  static const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(data) % page;
  std::vector<unsigned char> resident(bytes < kWorthAsking ? 0 : (bytes - head) / page);
  const std::size_t whole = resident.size() * page;
  if (whole == 0 || mincore(data + head, whole, resident.data()) != 0) {
    std::memset(data, 0, bytes);
    return;
  }
  std::memset(data, 0, head);
  std::memset(data + head + whole, 0, bytes - head - whole);
  for (auto first = resident.begin(); first != resident.end();) {
    const bool in_memory = (*first & 1U) != 0;
    const auto last = std::find_if(
        first, resident.end(), [&](unsigned flags) { return ((flags & 1U) != 0) != in_memory; });
    std::byte* const start =
        data + head + static_cast<std::size_t>(first - resident.begin()) * page;
    const std::size_t length = static_cast<std::size_t>(last - first) * page;
    if (in_memory || madvise(start, length, MADV_DONTNEED) != 0) std::memset(start, 0, length);
    first = last;
  }
}

std::size_t capacity_of(void* data) {
  const BlockRef block = raw::find(&kLender, data);
  return block.get() != nullptr ? block.get()->bytes : 0;
}

void* allocate_for(Client client, std::size_t bytes) {
  DeviceState& device = open_device(Device());  // This may start the observers.
  const ForeignCall call;
  BlockRef block = detail::allocate(
      device, bytes, Internals::state(streams_of(device).default_stream()), Readiness::now, client);
  void* const data = block.get()->address.pointer();
  if (may_trace.load(std::memory_order_relaxed)) trace_allocation(data, bytes);
  raw::add(&kLender, data, std::move(block));
  return data;
}

/// A block that grows in small steps gets room to spare, or its copies would take quadratic time.
void* allocate_for_growth(std::size_t capacity, std::size_t bytes) {
  try {
    const QuietErrors quiet;
    if (bytes > capacity) return allocate(std::max(bytes, capacity + capacity / 4));
  } catch (const OutOfMemoryError&) {  // NOLINT(bugprone-empty-catch): the exact size may fit.
  }
  return allocate(bytes);
}

}  // namespace

void* allocate(std::size_t bytes) { return allocate_for(Client::unpooled, bytes); }

void* allocate_tensor(std::size_t bytes) {
  if (bytes < kSmallest && (bytes == 0 || selected_mem_pool(true) == nullptr)) return nullptr;
  return allocate_for(Client::host_library, bytes);
}

void* allocate_zeroed(std::size_t bytes) {
  void* const data = allocate(bytes);
  zero(static_cast<std::byte*>(data), bytes);
  return data;
}

void* resize(void* data, std::size_t bytes) {
  const std::size_t capacity = capacity_of(data);
  if (capacity == 0) return nullptr;
  if (bytes <= capacity && bytes >= capacity - capacity / 4) return data;
  void* const moved = allocate_for_growth(capacity, bytes);
  std::memcpy(moved, data, std::min(bytes, capacity));
  free(data);
  return moved;
}

bool free(void* data, void (*last_use)(void* data)) noexcept {
  const ForeignCall call;
  const BlockRef block = raw::remove(&kLender, data);
  if (block.get() == nullptr) return false;
  if (may_trace.load(std::memory_order_relaxed)) trace_free(data);
  if (last_use != nullptr) last_use(data);
  return true;
}

void start_trace(const std::string& path) {
  finish_trace();
  std::FILE* const file = std::fopen(path.c_str(), "we");
  if (file == nullptr) {
    throw ValueError(concat("cannot write the trace ", quoted(path), ": ", std::strerror(errno)));
  }
  std::fputs("op,id,bytes\n", file);
  Trace& state = trace();
  const std::lock_guard lock(state.lock);
  state.ids.clear();
  state.file = file;
  may_trace = true;
}

void finish_trace() {
  Trace& state = trace();
  std::unique_lock lock(state.lock);
  std::FILE* const file = std::exchange(state.file, nullptr);
  lock.unlock();
  if (file == nullptr) return;
  const bool damaged = std::ferror(file) != 0;
  if (std::fclose(file) != 0 || damaged) {
    throw ValueError(concat("the trace is incomplete: ", std::strerror(errno)));
  }
}

}  // namespace devhal::detail::host_heap
