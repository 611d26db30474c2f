// Puts memory behind a gap in an address range: idle pages from elsewhere first, then new ones.

#include <algorithm>
#include <mutex>

#include "pool/supply.h"

namespace devhal::detail {

/// The claimed blocks of one refill, and how far the driver has got with them.
struct Supply::Refill {
  Block* before = nullptr;
  Block* target = nullptr;
  Block* after = nullptr;
  std::vector<Block*> donors;
  std::size_t fresh = 0;  ///< Bytes of the target that no donor covers.

  std::size_t mapped = 0;
  std::size_t moved = 0;
};

Block* Supply::refill(const Request& request, Growth growth, bool& lacks_addresses) {
  std::unique_lock guard(arenas_);
  lacks_addresses = false;
  if (Block* block = take_own(request)) return block;
  const auto gap = request.heap().find_gap(request.placement.size, backing_.traits().page_size);
  lacks_addresses = !gap;
  if (!gap) return nullptr;
  fill(request, *gap, growth, guard);
  return take_own(request);
}

bool Supply::fill(const Request& request, const Gap& gap, Growth growth,
                  std::unique_lock<Arenas>& guard) {
  Refill refill;
  try {
    if (plan(request, gap, growth, refill)) {
      guard.unlock();
      carry_out(refill);
      guard.lock();
    }
  } catch (...) {
    if (!guard.owns_lock()) guard.lock();
    conclude(refill);
    throw;
  }
  conclude(refill);
  return refill.mapped + refill.moved == gap.pages;
}

std::size_t Supply::idle_page_bytes() const {
  std::size_t bytes = 0;
  arenas_.for_each_heap(
      [&](const Heap& heap) { bytes += heap.idle_page_bytes(backing_.traits().page_size); });
  return bytes;
}

bool Supply::find_pages(const Request& request, std::size_t bytes) {
  std::unique_lock guard(arenas_);
  const std::size_t fresh = bytes - std::min(bytes, idle_page_bytes());
  if (fresh == 0) return true;
  if (request.may_wait && !may_run_ahead(request)) return false;
  guard.unlock();
  Request missing = request;
  missing.placement.size = bytes;
  make_room_for_pages(missing);
  if (fresh > headroom()) release_segments(SIZE_MAX);
  return fresh <= headroom();
}

bool Supply::plan(const Request& request, const Gap& gap, Growth growth, Refill& refill) {
  const std::size_t page = backing_.traits().page_size;
  Heap& heap = *gap.hole->heap;
  Block* left = gap.hole->left;
  Block* right = gap.hole->right;
  if (gap.before != 0) refill.before = heap.claim(left, 0, gap.before);
  if (gap.after != 0) refill.after = heap.claim(right, 0, gap.after);
  refill.target = heap.claim(gap.hole, gap.offset, gap.pages);

  const std::size_t room = growth == Growth::none ? 0 : align_down(headroom(), page);
  refill.fresh = gap.pages - std::min(gap.pages, idle_page_bytes());
  if (refill.fresh > room) return false;
  if (growth == Growth::freely && refill.fresh != gap.pages) {
    const std::size_t demand = std::max(stats_.demand(), stats_.allocated() + request.bytes);
    const std::size_t budget =
        settling_.budget(stats_.allocated(), request.bytes, demand, backing_.has_costly_pages());
    const std::size_t spare = align_down(budget - std::min(budget, stats_.reserved()), page);
    if (settings_.cache_limit >= stats_.idle() + spare) {
      refill.fresh = std::max(refill.fresh, std::min({spare, room, gap.pages}));
    }
  }

  std::size_t wanted = gap.pages - refill.fresh;
  wanted -= heap.claim_pages(wanted, page, refill.donors);
  arenas_.for_each_heap(
      [&](Heap& other) { wanted -= other.claim_pages(wanted, page, refill.donors); });
  return true;
}

/// New pages come first, so that a full device leaves everything where it was.
void Supply::carry_out(Refill& refill) {
  const std::uintptr_t target = refill.target->address.flat();
  if (refill.fresh != 0 && !backing_.map(target, refill.fresh)) return lower_ceiling(refill.fresh);
  refill.mapped = refill.fresh;
  for (const Block* donor : refill.donors) {
    const std::size_t moved =
        backing_.move(donor->address.flat(), target + refill.mapped + refill.moved, donor->size);
    refill.moved += moved;
    // A heap comes back to the addresses that it has left, but a reservation may never.
    if (moved != 0 && donor->heap == &arenas_.side().of_reservations() && backing_.is_crowded())
      backing_.abandon(donor->address.flat(), moved);
    if (moved != donor->size) return;
  }
}

void Supply::conclude(const Refill& refill) {
  std::size_t moved = refill.moved;
  for (Block* donor : refill.donors) {
    const std::size_t gone = std::min(moved, donor->size);
    moved -= gone;
    stats_.remove_reserved(donor->address, gone);
    donor->heap->settle(donor, gone, BlockState::unmapped, BlockState::idle);
  }
  if (Block* target = refill.target) {
    stats_.add_reserved(target->address, refill.mapped + refill.moved);
    target->heap->settle(target, refill.mapped + refill.moved, BlockState::idle,
                         BlockState::unmapped);
  }
  for (Block* block : {refill.before, refill.after}) {
    if (block != nullptr) block->heap->settle(block, BlockState::idle);
  }
}

/// An idle segment cannot lend its pages, so it goes back to the driver if new ones take its place.
void Supply::make_room_for_pages(const Request& request) {
  if (!backing_.has_segments()) return;
  const std::size_t page = backing_.traits().page_size;
  std::unique_lock guard(arenas_);
  std::size_t fresh = align_up(request.placement.size, page);
  fresh -= std::min(fresh, idle_page_bytes());
  const std::size_t demand = std::max(stats_.demand(), stats_.allocated() + request.bytes);
  guard.unlock();
  const std::size_t wanted = stats_.reserved() + fresh;
  const std::size_t budget = std::min(own_segment_budget(demand), ceiling_);
  if (fresh != 0 && wanted > budget) release_segments(std::min(fresh, wanted - budget));
}

bool Supply::add_range(const Request& request) {
  release_empty_ranges();
  const std::size_t page = backing_.traits().page_size;
  const std::size_t least = align_up(request.placement.size, page);
  std::size_t size = std::max(
      least, range_size(request.placement, request.side != nullptr, settings_.memory_limit, page));
  std::uintptr_t base = backing_.reserve(size);
  while (base == 0 && size / 4 >= least) {
    size = align_up(size / 4, page);
    base = backing_.reserve(size);
  }
  if (base == 0) return false;
  const std::lock_guard guard(arenas_);
  Heap& heap = request.heap();
  heap.settle(heap.add({base, 0}, size, false), BlockState::unmapped);
  return true;
}

}  // namespace devhal::detail
