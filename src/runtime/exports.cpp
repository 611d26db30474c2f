#include "runtime/exports.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/lifecycle.h"
#include "runtime/selection.h"

namespace devhal::detail {
namespace {

using Place = std::tuple<Device, std::uintptr_t, std::size_t>;

Place place_of(Device device, Address address) {
  return {device.is_host() ? Device() : device, address.handle, address.offset};
}
Place place_of(const Allocation& block) {
  const DeviceState& device = device_of(block);
  return place_of(device.device(), device.memory().traits().canonical(block.address));
}

struct Exports {
  std::mutex mutex;
  std::map<Place, Allocation*> pooled;
  std::unordered_map<Allocation*, std::vector<Stream>> consumers;
};

Exports& exports() {
  static auto* const state = new Exports;
  return *state;
}

HeldAcrossFork exports_across_fork(exports().mutex);

}  // namespace

void remember_export(Allocation& block, const Stream* consumer) {
  Exports& state = exports();
  const std::lock_guard lock(state.mutex);
  const bool first = !std::exchange(block.exported, true);
  if (first && block.address_space == nullptr) state.pooled[place_of(block)] = &block;
  if (consumer == nullptr) return;
  std::vector<Stream>& consumers = state.consumers[&block];
  if (std::ranges::find(consumers, *consumer) == consumers.end()) consumers.push_back(*consumer);
}

void forget_export(Allocation& block) noexcept {
  Exports& state = exports();
  std::unique_lock lock(state.mutex);
  block.exported = false;
  if (block.address_space == nullptr) state.pooled.erase(place_of(block));
  const auto consumers = state.consumers.extract(&block);
  lock.unlock();
  if (!consumers) return;
  for (const Stream& consumer : consumers.mapped()) {
    fence_use(make_use(&block, 0, block.bytes, Access::write), consumer);
  }
}

BlockRef find_export(Device device, Address address, std::size_t bytes) {
  const Place place = place_of(device, address);
  Exports& state = exports();
  const std::lock_guard lock(state.mutex);
  const auto after = state.pooled.upper_bound(place);
  if (after == state.pooled.begin()) return {};
  const auto& [start, block] = *std::prev(after);
  const auto& [owner, handle, offset] = start;
  if (owner != std::get<Device>(place) || handle != address.handle ||
      address.offset + bytes > offset + block->bytes) {
    return {};
  }
  block->references.fetch_add(1, std::memory_order_relaxed);
  return BlockRef(block);
}

void fence_use(const Use& use, const Stream& stream) noexcept {
  StreamState& state = Internals::state(stream);
  fence_use(use, stream, state.frontier_for_release(selected_stream(state.device()) == stream));
}

void fence_use(const Use& use, const Stream& stream, Point point) noexcept {
  StreamState& state = Internals::state(stream);
  if (state.markers().deferred(point.seq)) streams_of(state.device()).keep_while_deferred(stream);
  const LoneHistoryLock lock(*use.block);
  use.block->history.fence(point, use.range);
}

}  // namespace devhal::detail
