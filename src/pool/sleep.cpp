#include "pool/sleep.h"

#include <cstring>

#include "pool/presence.h"
#include "pool/state.h"
#include "pool/sub_pool.h"

namespace devhal::detail {
namespace {

// The arenas are locked for the first two.

/// Visits the blocks that the statistics count: the sub-pool's own, and its reservations' pages.
template <class Visit>
void for_each_counted(const SubPool& sub_pool, Visit visit) {
  sub_pool.blocks.for_each([&](Block& block) {
    if (block.reservation == nullptr) return visit(block);
    for (const auto& [offset, page] : block.reservation->pages) visit(*page);
  });
}

/// What a sleep or a wake works on.
struct Inventory {
  explicit Inventory(const SubPool& sub_pool) {
    const std::size_t page = sub_pool.pool.backing().traits().page_size;
    std::vector<Span> touched;
    for_each_counted(sub_pool, [&](const Block& block) {
      blocks.push_back({block.address, block.bytes});
      live += charge_of(block.bytes);
      if (lodges(block, sub_pool.pool.arenas().side())) return lodgers.push_back(blocks.back());
      const std::size_t begin = align_down(block.address.offset, page);
      touched.push_back({{block.address.handle, begin},
                         align_up(block.address.offset + block.size, page) - begin});
    });
    sort_by_address(touched);
    for (const Span& next : touched) {
      Span* const last = pages.empty() ? nullptr : &pages.back();
      if (last != nullptr && last->address.handle == next.address.handle &&
          last->address.offset + last->bytes >= next.address.offset) {
        last->bytes =
            std::max(last->bytes, next.address.offset + next.bytes - last->address.offset);
      } else {
        pages.push_back(next);
      }
    }
    for (const Span& stretch : pages) page_bytes += stretch.bytes;
  }

  void tell_of(const SubPool& sub_pool, PoolChange change) const {
    for (const Span& block : blocks)
      tell(sub_pool.pool.listener(), change, block.address, block.bytes, sub_pool.budget->name);
  }

  std::vector<Span> blocks;
  std::size_t live = 0;
  std::vector<Span> lodgers;  ///< Those of the blocks that are on other blocks' pages.
  std::vector<Span> pages;    ///< The stretches of pages that the others touch.
  std::size_t page_bytes = 0;
};

/// Maps all the stretches, or none.
bool map_all(Backing& backing, const std::vector<Span>& stretches) {
  std::size_t mapped = 0;
  const auto undo = [&] {
    for (; mapped != 0; --mapped)
      backing.vacate(stretches[mapped - 1].address.flat(), stretches[mapped - 1].bytes);
  };
  try {
    while (mapped < stretches.size() &&
           backing.map(stretches[mapped].address.flat(), stretches[mapped].bytes))
      ++mapped;
  } catch (...) {
    undo();
    throw;
  }
  if (mapped == stretches.size()) return true;
  undo();
  return false;
}

/// One attempt at `refill`, which runs exclusively.
Supply::Outcome try_refill(SubPool& sub_pool, Request& request,
                           std::optional<Inventory>& inventory) {
  PoolState& pool = sub_pool.pool;
  Supply& supply = pool.supply();
  std::unique_lock guard(pool.arenas());
  const Clock pending = supply.begin_attempt();
  sub_pool.frozen = true;
  if (sub_pool.heap != nullptr) sub_pool.heap->forget_idle_pages(pool.backing().traits().page_size);
  inventory.emplace(sub_pool);
  request.bytes = inventory->page_bytes;
  const std::size_t live = pool.totals().allocated() + std::max(inventory->live, request.bytes);
  guard.unlock();

  const bool may_fit = supply.admits(live);
  const auto map = [&] { return map_all(pool.backing(), inventory->pages); };
  if (!may_fit || !supply.make_room(request.bytes) ||
      !(map() || (supply.release(SIZE_MAX) != 0 && map()))) {
    thaw(sub_pool, false);  // What is freed meanwhile needs no pages.
    return {.wait = may_fit ? pending : Clock()};
  }

  guard.lock();
  for (const Span& stretch : inventory->pages)
    pool.totals().add_reserved(stretch.address, stretch.bytes);
  for_each_counted(sub_pool, [&](Block& block) {
    block.state = BlockState::used;
    pool.totals().add_live(block);
    pool.open_up(block);
  });
  sub_pool.budget->add_live(inventory->live);
  if (sub_pool.heap != nullptr) sub_pool.heap->asleep = false;
  sub_pool.vacated = false;
  return {.done = true};
}

}  // namespace

Clock freeze(SubPool& sub_pool) {
  PoolState& pool = sub_pool.pool;
  Clock uses;
  const char* holder = nullptr;
  bool movable = true;
  pool.exclusively([&] {
    const std::lock_guard guard(pool.arenas());
    sub_pool.frozen = true;
    // Two allocations at once may pass the bound on lodgers, but not by this much.
    movable = sub_pool.blocks.empty() ||
              (pool.supply().pages_move() && sub_pool.lodged < 2 * kMostLodged);
    uses = sub_pool.last_uses;
    if (Clock first; sub_pool.heap != nullptr) sub_pool.heap->collect_pending(first, uses);
    sub_pool.blocks.for_each([&](Block& block) {
      movable = movable && (block.reservation == nullptr || block.reservation->first != nullptr);
      if (!movable || holder != nullptr) return;
      const LoneHistoryLock lock(block);
      // A view of the host's memory reads zeros, but a declared write must not be lost.
      holder = Loan::holder_of(block, kAllBytes,
                               pool.backing().traits().host_visible ? kOpenAccess : nullptr);
      block.asleep = true;
      uses.merge(block.history.pending());
    });
  });
  const std::string subject = concat("sleep: the MemPool ", quoted(*sub_pool.budget->name));
  if (!movable) {
    throw DeviceError(concat(
        subject, " has tensors on ", pool.name(), ", whose pages cannot move: ",
        pool.backing().has_pages() ? "they were made while the setting pool was not 'remap'"
        : pool.backing().traits().host_visible ? "the memory is pinned, the addresses are limited "
                                                 "(ulimit -v), or Linux is older than 5.7"
                                               : "its driver has no virtual memory",
        ". Copy them elsewhere and drop them instead"));
  }
  if (holder != nullptr) {
    throw DeviceError(concat(subject, " has memory on ", pool.name(), " that ", holder,
                             " can still reach; drop that first"));
  }
  return uses;
}

bool is_being_filled(SubPool& sub_pool) {
  const std::lock_guard guard(sub_pool.pool.arenas());
  const std::lock_guard loans(LoneHistoryLock::all);
  bool found = false;
  sub_pool.blocks.for_each(
      [&](const Block& block) { found = found || Loan::runtime_holds(block); });
  return found;
}

std::vector<Content> contents_of(SubPool& sub_pool) {
  std::vector<Content> contents;
  const std::lock_guard guard(sub_pool.pool.arenas());
  sub_pool.blocks.for_each([&](Block& block) {
    const auto add = [&](ByteRange bytes, bool /*committed*/) {
      contents.push_back({make_use(&block, bytes.begin, bytes.end - bytes.begin, Access::write),
                          block.reservation == nullptr && block.foreign});
    };
    if (block.freed) return;
    block.reservation != nullptr ? block.reservation->committed.visit(kAllBytes, add)
                                 : add({0, block.bytes}, true);
  });
  return contents;
}

void vacate(SubPool& sub_pool) {
  PoolState& pool = sub_pool.pool;
  if (sub_pool.vacated) return;
  const Inventory inventory = pool.tidied([&] { return Inventory(sub_pool); });
  inventory.tell_of(sub_pool, PoolChange::slept);
  pool.exclusively([&] {
    pool.tidied([] {});
    pool.supply().release_side(sub_pool.heap);
    if (pool.backing().traits().host_visible) {
      for (const Span& block : inventory.lodgers)
        std::memset(block.address.pointer(), 0, block.bytes);
    }
    for (const Span& stretch : inventory.pages)
      pool.backing().vacate(stretch.address.flat(), stretch.bytes);

    const std::lock_guard guard(pool.arenas());
    for_each_counted(sub_pool, [](Block& block) {
      block.state = BlockState::asleep;
      block.arena->allocated -= charge_of(block.bytes);
    });
    sub_pool.budget->remove_live(inventory.live);
    for (const Span& stretch : inventory.pages)
      pool.totals().remove_reserved(stretch.address, stretch.bytes);
    if (sub_pool.heap != nullptr) {
      pool.arenas().side().unlist(*sub_pool.heap);
      sub_pool.heap->asleep = true;
    }
    sub_pool.vacated = true;
  });
  tell(pool.listener(), PoolChange::resized);
}

bool refill(SubPool& sub_pool) {
  PoolState& pool = sub_pool.pool;
  if (!sub_pool.vacated) {
    pool.tidied([&] { sub_pool.frozen = true; });
    return false;
  }
  Request request{0, {}, nullptr, nullptr, false};
  std::optional<Inventory> inventory;
  pool.until_supplied(request, [&] { return try_refill(sub_pool, request, inventory); });
  if (inventory) inventory->tell_of(sub_pool, PoolChange::woke);
  tell(pool.listener(), PoolChange::resized);
  return true;
}

void thaw(SubPool& sub_pool, bool rouse) noexcept {
  const std::lock_guard guard(sub_pool.pool.arenas());
  sub_pool.frozen = false;
  sub_pool.blocks.for_each([&](Block& block) {
    if (block.freed) return put_back(block);
    const LoneHistoryLock lock(block);
    block.asleep = !rouse;
  });
}

}  // namespace devhal::detail
