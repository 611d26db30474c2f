// The order in which a pool tries its means when a request misses.

#include "pool/supply.h"

#include <algorithm>
#include <mutex>

namespace devhal::detail {

Supply::Outcome Supply::attempt(const Request& request) {
  bool may_grow = false;
  std::size_t live = 0;
  Clock points;
  {
    const std::lock_guard guard(arenas_);
    tidy_and_watch(points);
    if (Block* block = take_own(request)) return {block};
    live = stats_.allocated() + charge_of(request.bytes);
    may_grow = !request.may_wait || may_run_ahead(request);
  }
  if (!admits(live)) return {};
  if (Block* block = grow(request, may_grow ? Growth::freely : Growth::none)) return {block};
  if (may_grow && release_segments(SIZE_MAX) != 0) {
    if (Block* block = grow(request, Growth::thrifty)) return {block};
  }
  {
    const std::lock_guard guard(arenas_);
    tidy_and_watch(points);
    if (Block* block = take_any(request)) return {block};
    if (stats_.pending() == 0) points.clear();
  }
  if (request.may_wait && !points.empty()) return {.wait = points};
  if (Block* block = grow(request, Growth::thrifty)) return {block};
  if (request.side != nullptr) return {.wait = points};
  // What is left under the limit, or on the device, may be less than a rounded size. This segment
  // is never split, since a small block in it would pin it all.
  release(SIZE_MAX);
  Request exact = request;
  exact.placement = {HeapKind::whole, align_up(request.bytes + backing_.traits().padding, kGrain)};
  return {add_segment(exact, exact.placement.size), points};
}

Supply::Outcome Supply::attempt(const Request& request,
                                const std::shared_ptr<MemorySource>& plugin) {
  std::unique_lock guard(arenas_);
  const Clock points = begin_attempt();
  const std::size_t live = stats_.allocated() + charge_of(request.bytes);
  const bool may_grow = !request.may_wait || may_run_ahead(request);
  guard.unlock();
  if (!admits(live)) return {};
  const std::size_t size = request.placement.size;
  if (!may_grow || !make_room(size)) return {.wait = points};
  Block* block = add_segment(request, size, plugin);
  if (block == nullptr && release(SIZE_MAX) != 0) block = add_segment(request, size, plugin);
  if (block != nullptr) return {block};
  return {.wait = points, .reason = "the MemPool's allocator returned null"};
}

Clock Supply::begin_attempt() {
  Clock points;
  tidy_and_watch(points);
  if (stats_.pending() == 0) points.clear();
  return points;
}

bool Supply::admits(std::size_t live) {
  if (live > settings_.memory_limit) return false;
  measure_ceiling();
  return live <= ceiling_;
}

bool Supply::make_room(std::size_t bytes) {
  if (const std::size_t wanted = stats_.reserved() + bytes; wanted > ceiling_)
    release(wanted - ceiling_);
  return bytes <= headroom();
}

void Supply::tidy() noexcept {
  for (const auto& arena : arenas_) arena->flush();
  arenas_.for_each_heap([](Heap& heap) { heap.retire(); });
}

/// Also notes each stream's next point that a block is pending on. That comes first, so that work
/// which completes too late for this attempt ends the wait after it.
void Supply::tidy_and_watch(Clock& points) {
  for (const auto& arena : arenas_) arena->flush();
  Clock last;
  arenas_.for_each_heap([&](const Heap& heap) { heap.collect_pending(points, last); });
  tidy();
}

Block* Supply::grow(const Request& request, Growth growth) {
  if (pages_move()) {
    if (growth != Growth::none && backing_.has_costly_pages()) {
      if (Block* block = add_own_segment(request)) return block;
      make_room_for_pages(request);
    }
    bool lacks_addresses = false;
    Block* block = refill(request, growth, lacks_addresses);
    if (lacks_addresses && add_range(request)) block = refill(request, growth, lacks_addresses);
    if (!lacks_addresses) return block;
  }
  if (growth == Growth::none || request.side != nullptr) return nullptr;
  const std::size_t page = backing_.traits().page_size;
  std::size_t size = segment_size(request.placement, page);
  if (settings_.kind == PoolKind::segment && settings_.grows_in_steps()) {
    const bool first = settings_.init_size != 0 && stats_.reserved() == 0;
    const std::size_t step = first ? settings_.init_size : settings_.increase_size;
    if (step != 0) size = align_up(request.placement.size, page);
    size = std::max(size, align_up(std::min(step, align_down(headroom(), page)), page));
  }
  make_room_for_segment(request, size);
  return add_segment(request, size);
}

Block* Supply::take_own(const Request& request) {
  if (settings_.kind == PoolKind::none) return nullptr;
  if (const std::size_t alone = request.side != nullptr ? 0 : size_alone(request.placement.size)) {
    Block* block = request.arena->heap(HeapKind::whole).take_thoroughly(alone, request.stream);
    if (block != nullptr) return finish(block, request);
  }
  return finish(request.heap().take_thoroughly(request.placement.size, request.stream), request);
}

/// Gives up keeping small blocks, threads and streams apart.
Block* Supply::take_any(const Request& request) {
  if (settings_.kind == PoolKind::none) return nullptr;
  Block* block = nullptr;
  const auto search = [&](auto take) {
    if (request.side != nullptr) {
      if (block == nullptr) block = take(*request.side);
      return;
    }
    for (const auto& arena : arenas_) {
      for (Heap& heap : arena->heaps()) {
        if (block == nullptr && arena->reuses(&heap)) block = take(heap);
      }
    }
  };
  const std::size_t size = request.placement.size;
  search([&](Heap& heap) { return heap.take_thoroughly(size, request.stream); });
  if (request.may_inherit) search([&](Heap& heap) { return heap.take_pending(size); });
  return finish(block, request);
}

/// A small request is not held up by large blocks: it adds too little to matter.
bool Supply::may_run_ahead(const Request& request) const {
  std::size_t pending = stats_.pending();
  if (pending != 0) pending += request.backlog;
  if (request.placement.heap_kind == HeapKind::small) {
    pending = 0;
    for (const auto& arena : arenas_) pending += arena->heap(HeapKind::small).pending_bytes();
  }
  return pending <= run_ahead_bound(stats_.allocated());
}

Block* Supply::finish(Block* block, const Request& request) {
  if (block == nullptr) return nullptr;
  block->bytes = request.bytes;
  stats_.add_live(*block);
  return block;
}

std::size_t Supply::headroom() const { return ceiling_ - std::min(ceiling_, stats_.reserved()); }

/// Finding the device's limit by mapping pages until it refuses would take thousands of calls.
void Supply::measure_ceiling() {
  ceiling_ = settings_.memory_limit;
  if (pages_move() && backing_.traits().knows_free) {
    ceiling_ = std::min(ceiling_, stats_.reserved() + backing_.info().free);
  }
}

void Supply::lower_ceiling(std::size_t refused) {
  if (backing_.has_costly_pages()) ceiling_ = std::min(ceiling_, stats_.reserved() + refused - 1);
}

}  // namespace devhal::detail
