#include "pool/pool.h"

#include <utility>

#include "pool/reservation.h"
#include "pool/state.h"

namespace devhal::detail {

Pool::Pool(std::string name, MemorySource& source, const PoolSettings& settings, PoolHooks hooks)
    : state_(std::make_unique<PoolState>(std::move(name), source, settings, std::move(hooks))) {}

Pool::~Pool() = default;

Allocation* Pool::allocate(std::size_t bytes, Timeline* stream, Readiness readiness) {
  const bool in_order = readiness == Readiness::in_order;
  if (readiness == Readiness::now) stream = nullptr;
  if (observed(Topic::pools)) [[unlikely]]
    return state_->allocate_observed(bytes, stream, in_order);
  return state_->allocate(bytes, stream, in_order);
}

void Pool::free(Allocation* block) noexcept {
  if (observed(Topic::pools)) [[unlikely]]
    return state_->free_observed(static_cast<Block*>(block));
  state_->free(static_cast<Block*>(block));
}

void Pool::configure(const PoolSettings& settings) { state_->configure(settings); }

void Pool::empty_cache() {
  state_->shrink([&](Supply& supply) {
    supply.release_all();
    release_retired_ranges(*state_);
  });
  tell(state_->listener(), PoolChange::resized);
}

void Pool::drop_spare_records(bool (*unused)()) { state_->drop_spare_records(unused); }

void Pool::release(Address address, std::size_t bytes) {
  state_->shrink([&](Supply& supply) { supply.release_at(address, bytes); });
}

bool Pool::try_release(Address address, std::size_t bytes) noexcept {
  return state_->try_exclusively([&] {
    state_->tidied([] {});
    state_->supply().release_at(address, bytes);
  });
}

void Pool::keep_all() { state_->keep_all(); }

MemoryStats Pool::stats() { return state_->stats(); }

std::vector<MemorySegment> Pool::segments() {
  return state_->observe([](const PoolStats& totals) { return totals.segments(); });
}

std::size_t Pool::pending_bytes() { return state_->pending_bytes(); }

Clock Pool::pending_points() { return state_->pending_points(); }

void Pool::inspect(const std::function<void(Occupancy, const MemoryStats&)>& read) {
  state_->inspect(read);
}

void Pool::reset_peak_allocated() {
  state_->observe([](PoolStats& totals) { totals.reset_peak_allocated(); });
}

void Pool::reset_peak_reserved() {
  state_->observe([](PoolStats& totals) { totals.reset_peak_reserved(); });
}

std::mutex& Pool::growth_lock() { return state_->growth_lock(); }
void Pool::lock_blocks() { state_->arenas().lock(); }
void Pool::unlock_blocks() { state_->arenas().unlock(); }

void Pool::visit_live(const std::function<void(Allocation&)>& visit) {
  for (const auto& arena : state_->arenas()) {
    arena->flush();
    for (const Block& block : arena->blocks()) {
      if (block.state == BlockState::used || block.state == BlockState::reserving)
        visit(const_cast<Block&>(block));
    }
  }
}

void Pool::restart(MemorySource& source) {
  const PoolState* abandoned = state_.release();
  state_ = abandoned->successor(source);
  tell(state_->listener(), PoolChange::restarted);
}

void Pool::validate() { state_->validate(); }

std::size_t Pool::visits() { return state_->visits(); }

void Pool::spread() { state_->spread(); }

}  // namespace devhal::detail
