// Feeds the heaps with plain allocations from the driver.

#include <algorithm>
#include <mutex>
#include <utility>

#include "pool/supply.h"

namespace devhal::detail {

/// Asking the system what is free costs as much as a hundred small allocations.
constexpr std::size_t kMostUnasked = kMiB;

void Supply::make_room_for_segment(const Request& request, std::size_t size) {
  std::size_t budget = settings_.memory_limit;
  std::unique_lock guard(arenas_);
  const std::size_t wanted = stats_.reserved() + size;
  const std::size_t demand = std::max(stats_.demand(), stats_.allocated() + size);
  guard.unlock();
  if (request.placement.heap_kind != HeapKind::whole) {
    budget = std::min(budget, segment_budget(demand));
  } else if (settings_.kind != PoolKind::none && settings_.mxnet.reserve_percent > 0 &&
             size >= std::exchange(unasked_, unasked_ - std::min(unasked_, size))) {
    const MemoryInfo device = backing_.info();
    const auto percent = static_cast<std::size_t>(settings_.mxnet.reserve_percent);
    const std::size_t needed = size + device.total / 100 * percent;
    if (device.free < needed) release(SIZE_MAX);
    unasked_ = kMostUnasked;
  }
  if (wanted > budget) release(wanted - budget);
}

Block* Supply::add_own_segment(const Request& request) {
  const std::size_t size = size_alone(request.placement.size);
  if (size == 0 || request.side != nullptr) return nullptr;
  std::unique_lock guard(arenas_);
  const std::size_t allocated = stats_.allocated();
  const std::size_t demand = stats_.demand();
  guard.unlock();
  // Under a low cache limit, pages would be unmapped again at the free.
  if (!earns_own_segment(size, allocated, demand) && settings_.cache_limit >= size) return nullptr;
  const std::size_t wanted = stats_.reserved() + size;
  const std::size_t budget =
      std::min(own_segment_budget(std::max(demand, allocated + size)), ceiling_);
  if (wanted > budget) release(std::min(size, wanted - budget));
  if (size > headroom()) return nullptr;
  Request alone = request;
  alone.placement = {HeapKind::whole, size};
  Block* block = add_segment(alone, size);
  if (block == nullptr) lower_ceiling(size);
  return block;
}

Block* Supply::add_segment(const Request& request, std::size_t size,
                           const std::shared_ptr<MemorySource>& plugin) {
  if (size > headroom()) return nullptr;
  // A sanitizer should see the block end where its user believes it does.
  const bool exact = settings_.kind == PoolKind::none || plugin;
  const std::uintptr_t handle =
      backing_.allocate_segment(exact ? request.bytes + backing_.traits().padding : size, plugin);
  if (handle == 0) return nullptr;
  const std::lock_guard guard(arenas_);
  Heap& heap = request.arena->heap(exact ? HeapKind::single_use : request.placement.heap_kind);
  Block* segment = heap.add({handle, 0}, size, true);
  stats_.add_reserved({handle, 0}, size);
  return finish(heap.use_start(segment, std::min(size, request.placement.size)), request);
}

}  // namespace devhal::detail
