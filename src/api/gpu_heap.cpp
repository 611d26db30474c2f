#include "devhal/detail/gpu_heap.h"

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "api/raw_memory.h"
#include "base/last_error.h"
#include "base/lifecycle.h"
#include "devhal/allocator.h"
#include "devhal/memory.h"
#include "runtime/internals.h"
#include "runtime/registry.h"

namespace devhal::detail::gpu_heap {
namespace {

/// Wrapping a native stream takes several driver calls, so the latest wrappers are kept.
using Wrappers = std::map<std::pair<int, std::uintptr_t>, Stream>;
constexpr std::size_t kMostWrappers = 256;

struct State {
  std::mutex mutex;
  Wrappers wrappers;
  std::set<int> gpus;  ///< Those that the libraries have used.
};

State& state() {
  static auto* const made = new State;
  return *made;
}

HeldAcrossFork gpu_heap_across_fork(state().mutex);

DeviceState& open_gpu(int gpu) { return open_device({DeviceType::gpu, gpu}); }

std::set<int> used_gpus() {
  const std::lock_guard lock(state().mutex);
  return state().gpus;
}

/// The libraries' kernels read other GPUs' memory, and their own way to allow that does not cover
/// the pool's pages.
void join_peers(int gpu) {
  for (std::set<int> joined;;) {
    std::unique_lock lock(state().mutex);
    if (state().gpus.contains(gpu) || state().gpus == joined) {
      state().gpus.insert(gpu);
      return;
    }
    joined = state().gpus;
    lock.unlock();
    DeviceState& device = open_gpu(gpu);
    for (const int peer : joined) {
      Backend& other = open_gpu(peer).backend();
      device.call_driver([&] { device.backend().share_memory_with(other); });
    }
  }
}

std::optional<Stream> known_wrapper(int gpu, std::uintptr_t handle) {
  std::unique_lock lock(state().mutex);
  const auto entry = state().wrappers.find({gpu, handle});
  if (entry == state().wrappers.end()) return {};
  Stream stream = entry->second;
  lock.unlock();
  const StreamState& known = Internals::state(stream);
  const Queue& queue = known.queue();
  if (queue.may_vanish() && known.device().call_driver([&] { return queue.replaced(); })) return {};
  return stream;
}

Stream wrap(int gpu, std::uintptr_t handle) {
  if (std::optional<Stream> known = known_wrapper(gpu, handle)) return *std::move(known);
  const Stream stream = Stream::from_native(handle, {DeviceType::gpu, gpu});
  join_peers(gpu);
  Wrappers dropped;  // Before the lock, since closing a stream takes others.
  const std::lock_guard lock(state().mutex);
  Wrappers& wrappers = state().wrappers;
  if (wrappers.size() >= kMostWrappers) dropped.swap(wrappers);
  dropped.insert(wrappers.extract({gpu, handle}));
  wrappers.emplace(std::pair(gpu, handle), stream);
  return stream;
}

}  // namespace

void* allocate(std::size_t bytes, int gpu, std::uintptr_t stream) {
  if (bytes == 0) return nullptr;
  const Stream wrapper = wrap(gpu, stream);  // This may start the observers.
  const ForeignCall call;
  void* const pointer = devhal::allocate(bytes, wrapper);
  raw::record_stream(pointer, wrapper);
  return pointer;
}

void record_stream(void* pointer, std::uintptr_t stream) {
  constexpr std::uintptr_t kLegacyStream = 1;
  const BlockRef block = raw::find(&raw::kStreamOrdered, pointer);
  if (block.get() == nullptr) return;
  const int own = device_of(*block.get()).device().id();
  // Every GPU's default stream has the same handle, so any of them may be meant.
  const bool ambiguous = stream <= kLegacyStream;
  if (const std::optional<Stream> known = ambiguous ? std::nullopt : known_wrapper(own, stream)) {
    raw::record_stream(pointer, *known);
    return;
  }
  bool found = false;
  for (const int gpu : used_gpus()) {
    try {
      const QuietErrors quiet;
      found = raw::record_stream(pointer, wrap(gpu, stream));
    } catch (const ValueError&) {  // NOLINT(bugprone-empty-catch): it is another GPU's stream.
    }
  }
  if (!found) raw::record_stream(pointer, wrap(own, stream));  // Throws, with the reason.
}

bool free(void* pointer) noexcept {
  const ForeignCall call;
  return raw::remove(&raw::kStreamOrdered, pointer).get() != nullptr;
}

void empty_cache() {
  for (const int gpu : used_gpus()) {
    DeviceState& device = open_gpu(gpu);
    for (const Point& point : device.pool().pending_points()) {
      if (stream_of(point).borrowed()) point.timeline->await(point.seq);
    }
    devhal::empty_cache(device.device());
  }
}

}  // namespace devhal::detail::gpu_heap
