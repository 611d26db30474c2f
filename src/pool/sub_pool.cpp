#include "pool/sub_pool.h"

#include <vector>

#include "pool/presence.h"
#include "pool/reservation.h"
#include "pool/state.h"

namespace devhal::detail {
namespace {

void leave_side_heap(SubPool& sub_pool) noexcept {
  SideHeaps& side = sub_pool.pool.arenas().side();
  SideHeap& heap = *sub_pool.heap;
  if (--heap.users == 0) {
    if (std::exchange(heap.asleep, false))
      heap.forget_idle_pages(sub_pool.pool.backing().traits().page_size);
    side.give_back(heap);
    sub_pool.heap = nullptr;
  }
  side.list(heap);
}

/// One try at an allocation. It locks the arenas, and holds the bytes of the budget and the side
/// heap that the block will need.
class Attempt {
 public:
  Attempt(SubPool& sub_pool, std::size_t bytes)
      : guard(sub_pool.pool.arenas()),
        sub_pool_(sub_pool),
        charge_(charge_of(std::min(bytes, kLargestBlock))) {
    Budget& budget = *sub_pool.budget;
    if (budget.asleep) throw DeviceError(concat("no tensor can be made: ", asleep_in(budget)));
    if (sub_pool.lodged + charge_ >= kMostLodged && !sub_pool.plugin &&
        sub_pool.pool.supply().pages_move()) {
      SideHeaps& heaps = sub_pool.pool.arenas().side();
      if (sub_pool.heap == nullptr) sub_pool.heap = &heaps.borrow();
      side = sub_pool.heap;
      ++side->users;
      heaps.list(*side);
    }
    within_limit = budget.try_take(charge_);
  }
  ~Attempt() {
    if (!guard.owns_lock()) guard.lock();
    if (side != nullptr) leave_side_heap(sub_pool_);
    if (within_limit) sub_pool_.budget->give_back(charge_);
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  /// Hands both on to a block, unless that is null.
  Block* enroll(Block* block, bool foreign) noexcept {
    if (block == nullptr) return nullptr;
    if (!guard.owns_lock()) guard.lock();
    block->sub_pool = &sub_pool_;
    block->may_lack_memory = true;
    block->foreign = foreign;
    sub_pool_.blocks.push(block);
    sub_pool_.budget->add_live(charge_);
    if (side == nullptr) sub_pool_.lodged += charge_;
    side = nullptr;
    within_limit = false;
    return block;
  }

  std::unique_lock<Arenas> guard;
  SideHeap* side = nullptr;  ///< Null if the block is to lodge.
  bool within_limit = false;

 private:
  SubPool& sub_pool_;
  const std::size_t charge_;
};

[[gnu::noinline]] Block* allocate_from_supply(SubPool& sub_pool, Request request, bool foreign) {
  return sub_pool.pool.until_supplied(request, [&]() -> Supply::Outcome {
    Attempt attempt(sub_pool, request.bytes);
    if (!attempt.within_limit) {
      return {.hopeless = request.bytes > sub_pool.budget->limit,
              .reason = over_limit(*sub_pool.budget)};
    }
    attempt.guard.unlock();
    request.side = attempt.side;
    Supply::Outcome outcome = sub_pool.pool.attempt(request, foreign ? nullptr : sub_pool.plugin);
    attempt.enroll(outcome.block, foreign);
    return outcome;
  });
}

void put_back_from(SubPool& sub_pool, Block& block) noexcept {
  const std::size_t charge = charge_of(block.bytes);
  const bool lodged = block.heap != sub_pool.heap;
  sub_pool.budget->give_back(charge);
  if (std::exchange(block.state, BlockState::used) == BlockState::used) {
    sub_pool.budget->remove_live(charge);
    block.arena->allocated -= charge;
  }
  block.history.flatten();
  if (!block.ready_for(nullptr)) {
    sub_pool.last_uses.drop_complete();
    sub_pool.last_uses.merge(block.history.pending());
  }
  block.may_lack_memory = false;
  if (lodged) {
    sub_pool.lodged -= charge;
    return sub_pool.pool.put(&block);
  }
  if (sub_pool.heap->asleep) block.history.clear();  // No memory is left to protect.
  block.heap->put(&block);
  leave_side_heap(sub_pool);
}

[[gnu::noinline]] void tell_of_free(PoolState& pool, const Block& block) {
  if (block.reservation == nullptr)
    return tell(pool.listener(), PoolChange::freeing, block.address, block.bytes);
  for (const auto& [offset, page] : block.reservation->pages) {
    tell(pool.listener(), PoolChange::freeing, block.address + offset,
         pool.backing().traits().page_size);
  }
}

}  // namespace

Allocation* allocate_in(SubPool& sub_pool, std::size_t bytes, Timeline* stream, Readiness readiness,
                        bool foreign) {
  PoolState& pool = sub_pool.pool;
  if (readiness == Readiness::now) stream = nullptr;
  Block* block = nullptr;
  if (!sub_pool.plugin || foreign) {
    Attempt attempt(sub_pool, bytes);
    if (attempt.within_limit)
      block = attempt.enroll(pool.take(bytes, stream, attempt.side), foreign);
  }
  if (block == nullptr) {
    block = allocate_from_supply(
        sub_pool, {bytes, {}, &pool.arenas().first(), stream, readiness == Readiness::in_order},
        foreign);
  }
  pool.open_up(*block);
  tell(pool.listener(), PoolChange::allocated, block->address, bytes, sub_pool.budget->name);
  return block;
}

void put_back(Block& block) noexcept {
  // A sleep may have read the number since the runtime counted the free.
  block.generation.store(block.generation.load(std::memory_order_relaxed) + 1,
                         std::memory_order_release);
  block.asleep = block.freed = false;
  SubPool* const sub_pool = std::exchange(block.sub_pool, nullptr);
  if (sub_pool != nullptr) sub_pool->blocks.erase(&block);
  block.reservation != nullptr ? retire_reservation(block) : put_back_from(*sub_pool, block);
  if (sub_pool != nullptr && sub_pool->closed && sub_pool->blocks.empty()) delete sub_pool;
}

void free_special(Allocation& allocation) noexcept {
  auto& block = static_cast<Block&>(allocation);
  PoolState& pool = block.reservation != nullptr ? block.reservation->pool : block.sub_pool->pool;
  const Address address = block.address;
  const std::size_t bytes = block.bytes;
  if (observed(Topic::pools)) [[unlikely]]
    tell_of_free(pool, block);
  std::unique_lock guard(pool.arenas());
  if (block.sub_pool != nullptr && block.sub_pool->frozen) {
    block.freed = true;
  } else {
    put_back(block);
  }
  const bool trims = pool.trims();
  guard.unlock();
  if (trims) pool.trim();
  tell(pool.listener(), PoolChange::freed, address, bytes);
}

void close(SubPool* sub_pool) noexcept {
  const std::lock_guard guard(sub_pool->pool.arenas());
  sub_pool->closed = true;
  if (sub_pool->blocks.empty()) delete sub_pool;
}

}  // namespace devhal::detail
