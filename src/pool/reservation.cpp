#include "pool/reservation.h"

#include <vector>

#include "pool/presence.h"
#include "pool/state.h"

namespace devhal::detail {
namespace {

/// So many retired ranges are kept for reuse, even if they are empty.
constexpr std::size_t kKeptRanges = 64;

using Pages = SmallVector<Block*, 4>;

std::size_t page_size_of(PoolState& pool) { return pool.backing().traits().page_size; }

/// The pages that `bytes` need, as offsets.
ByteRange pages_for(PoolState& pool, ByteRange bytes) {
  const MemorySource::Traits& traits = pool.backing().traits();
  return {align_down(bytes.begin, traits.page_size),
          align_up(bytes.end + traits.padding, traits.page_size)};
}

/// The other way round: the bytes that need the page at `offset`.
ByteRange bytes_needing(PoolState& pool, std::size_t offset) {
  const MemorySource::Traits& traits = pool.backing().traits();
  return {offset - std::min(offset, traits.padding), offset + traits.page_size};
}

void require_awake(const char* op, const SubPool* sub_pool) {
  if (sub_pool != nullptr && sub_pool->budget->asleep) {
    throw DeviceError(concat(op, ": ", asleep_in(*sub_pool->budget)));
  }
}

// Addresses. The arenas are locked for the first three.

Block* make_record(PoolState& pool) {
  std::unique_ptr<Reservation> reservation(new Reservation{pool});
  BlockStore& store = pool.arenas().first().store();
  store.prepare();
  Block* const record = store.take();
  record->state = BlockState::reserving;
  record->heap = nullptr;
  record->address = {};
  record->reservation = reservation.release();
  record->may_lack_memory = true;
  return record;
}

void delete_record(Block& record) noexcept {
  delete std::exchange(record.reservation, nullptr);
  record.may_lack_memory = false;
  record.history.clear();
  record.arena->store().give(&record);
}

/// Its pages may still be in place, so that a commit moves none.
Block* take_retired(PoolState& pool, std::size_t range_bytes, Timeline* stream) {
  Block* record = pool.retired().newest();
  for (std::size_t seen = 0; record != nullptr && seen < kKeptRanges;
       record = record->older, ++seen) {
    if (record->reservation->range_bytes == range_bytes && record->history.pass_to(stream)) {
      pool.retired().erase(record);
      return record;
    }
  }
  return nullptr;
}

void release_ranges(PoolState& pool, std::size_t kept) {
  std::vector<MemorySegment> ranges;
  pool.tidied([&] {
    pool.retired().for_each([&](Block& record) {
      if (kept != 0) return void(--kept);
      Block* const first = record.reservation->first;
      if (first->state != BlockState::unmapped || !first->stands_alone()) return;
      ranges.push_back({first->address.handle, first->size});
      pool.reserved_addresses() -= first->size;
      first->heap->remove(first->heap->claim(first, 0, first->size));
      pool.retired().erase(&record);
      delete_record(record);
    });
  });
  for (const MemorySegment& range : ranges) pool.backing().unreserve(range.address, range.bytes);
}

/// The pool's own heaps need addresses too, so reservations get half of what it may have.
std::size_t most_addresses() { return address_space_size() / 8; }

Supply::Outcome add_range(PoolState& pool, std::size_t bytes) {
  const auto try_reserve = [&]() -> std::uintptr_t {
    return bytes <= most_addresses() - pool.reserved_addresses() ? pool.backing().reserve(bytes)
                                                                 : 0;
  };
  release_ranges(pool, kKeptRanges);
  std::uintptr_t base = try_reserve();
  if (base == 0 && bytes <= most_addresses()) {
    pool.supply().release_side(nullptr);
    release_ranges(pool, 0);
    base = try_reserve();
  }
  const std::lock_guard guard(pool.arenas());
  if (base == 0) {
    const bool hopeless = bytes > most_addresses();
    return {
        .wait = hopeless ? Clock() : pool.supply().begin_attempt(),
        .hopeless = hopeless,
        .reason = concat("so many addresses are not to be had; tensors with committed=False have ",
                         format_bytes(pool.reserved_addresses()), " of at most ",
                         format_bytes(most_addresses()), ". Make them smaller, or drop some")};
  }
  Block* const record = make_record(pool);
  Heap& heap = pool.arenas().side().of_reservations();
  Block* const first = heap.add({base, 0}, bytes, false);
  heap.settle(first, BlockState::unmapped);
  record->address = first->address;
  record->reservation->first = first;
  record->reservation->range_bytes = bytes;
  pool.reserved_addresses() += bytes;
  return {record};
}

// Pages.

/// One attempt at a commit. It runs exclusively, so the pages that it finds stay where they are.
class Commit {
 public:
  Commit(Block& record, ByteRange bytes, Request& request, Pages& taken)
      : record_(record),
        reservation_(*record.reservation),
        pool_(reservation_.pool),
        bytes_(bytes),
        request_(request),
        taken_(taken),
        guard_(pool_.arenas()) {}
  ~Commit() {
    if (!guard_.owns_lock()) guard_.lock();
    if (done_) return;
    for (Block* page : taken_) page->heap->put(page);
    taken_.clear();
    if (charge_ != 0) record_.sub_pool->budget->give_back(charge_);
  }
  Commit(const Commit&) = delete;
  Commit& operator=(const Commit&) = delete;

  Supply::Outcome attempt() {
    require_awake("commit", record_.sub_pool);
    Supply::Outcome refusal{.wait = pool_.supply().begin_attempt()};
    // While the arenas are unlocked, another thread may decommit pages that this one needs.
    for (Gap hole{};;) {
      const std::size_t missing = take_present(hole);
      const std::size_t needed = missing + taken_.size() * page_size_of(pool_);
      if (needed > admitted_) {
        if (!admit(needed, missing, refusal)) return refusal;
      } else if (missing == 0) {
        finish();
        return {.done = true};
      } else if (!pool_.supply().fill(request_, hole, guard_)) {
        return refusal;
      }
    }
  }

 private:
  /// Takes the idle and pending pages that are in place. Returns the bytes of the pages that are
  /// not, and the first run of those.
  std::size_t take_present(Gap& hole) {
    const std::size_t page = page_size_of(pool_);
    const ByteRange pages = pages_for(pool_, bytes_);
    const auto after = reservation_.pages.upper_bound(pages.begin);
    Block* block =
        after == reservation_.pages.begin() ? reservation_.first : std::prev(after)->second;
    std::size_t missing = 0;
    for (std::size_t at = pages.begin; at < pages.end;) {
      while (block->address.offset + block->size <= at) block = block->right;
      const std::size_t within = at - block->address.offset;
      std::size_t step = page;
      if (block->state == BlockState::unmapped) {
        step = std::min(block->size - within, pages.end - at);
        if (missing == 0) hole = {block, 0, step, 0, within};
        missing += step;
      } else if (block->state != BlockState::used) {
        block = block->heap->take_at(block, within, page);
        block->bytes = page;
        taken_.push_back(block);
      }
      at += step;
    }
    return missing;
  }

  /// Whether the limits allow `needed` bytes of pages, and the `missing` ones of those can be had.
  bool admit(std::size_t needed, std::size_t missing, Supply::Outcome& refusal) {
    request_.bytes = needed;
    request_.placement = {HeapKind::large, needed};
    if (SubPool* sub_pool = record_.sub_pool) {
      Budget& budget = *sub_pool->budget;
      if (!budget.try_take(needed - charge_)) {
        refusal = {.hopeless = needed > budget.limit,
                   .reason = concat(over_limit(budget), ". A commit is charged by the page of ",
                                    format_bytes(page_size_of(pool_)))};
        return false;
      }
      charge_ = needed;
    }
    const std::size_t live = pool_.totals().allocated() + needed;
    guard_.unlock();
    if (!pool_.supply().admits(live)) {
      refusal.wait.clear();
      return false;
    }
    if (!pool_.supply().find_pages(request_, missing)) return false;
    guard_.lock();
    admitted_ = needed;
    return true;
  }

  void finish() {
    done_ = true;
    for (Block* page : taken_) {
      reservation_.pages.emplace(page->address.offset, page);
      page->history.clear();  // The record's has those uses too.
      page->sub_pool = record_.sub_pool;
      pool_.totals().add_live(*page);
      pool_.open_up(*page);
    }
    if (charge_ != 0) record_.sub_pool->budget->add_live(charge_);
    const LoneHistoryLock lock(record_);
    reservation_.committed.assign(bytes_, true);
  }

  Block& record_;
  Reservation& reservation_;
  PoolState& pool_;
  const ByteRange bytes_;
  Request& request_;
  Pages& taken_;
  std::unique_lock<Arenas> guard_;
  std::size_t admitted_ = 0;
  std::size_t charge_ = 0;  ///< What it has taken of the budget.
  bool done_ = false;
};

/// Commits `range` if that needs no further page. Otherwise narrows it to what is not committed.
bool commit_in_place(Block& record, ByteRange& range) {
  Reservation& reservation = *record.reservation;
  const std::lock_guard guard(reservation.pool.arenas());
  require_awake("commit", record.sub_pool);
  // The usual caller asks for all that is committed, and a little more.
  reservation.committed.visit(range, [&](ByteRange bytes, bool /*committed*/) {
    if (bytes.begin == range.begin) range.begin = bytes.end;
  });
  if (range.empty()) return true;
  if (reservation.first != nullptr) {
    const ByteRange pages = pages_for(reservation.pool, range);
    for (std::size_t at = pages.begin; at < pages.end; at += page_size_of(reservation.pool)) {
      if (!reservation.pages.contains(at)) return false;
    }
  }
  const LoneHistoryLock lock(record);
  reservation.committed.assign(range, true);
  return true;
}

/// The arenas and the record are locked, or the record has been dropped.
void free_page(Block& record, Block& page) noexcept {
  SubPool* const sub_pool = std::exchange(page.sub_pool, nullptr);
  if (sub_pool != nullptr) sub_pool->budget->give_back(page.size);
  if (page.state == BlockState::asleep) return page.heap->settle(&page, BlockState::unmapped);
  Clock uses;
  record.history.collect(nullptr, bytes_needing(record.reservation->pool, page.address.offset),
                         Access::write, uses);
  uses.drop_complete();
  page.history.reset(uses);
  if (sub_pool != nullptr) {
    sub_pool->budget->remove_live(page.size);
    sub_pool->last_uses.drop_complete();
    sub_pool->last_uses.merge(uses);
  }
  page.arena->allocated -= page.size;
  page.heap->put(&page);
}

}  // namespace

std::string over_limit(const Budget& budget) {
  return concat("the MemPool ", quoted(*budget.name), " holds ", format_bytes(budget.allocated()),
                ", and its limit is ", format_bytes(budget.limit),
                ". Free some of its tensors, or make it with a higher limit");
}

Allocation* reserve(PoolState& pool, std::size_t bytes, SubPool* sub_pool, Timeline* stream,
                    bool paged) {
  std::unique_lock guard(pool.arenas());
  require_awake("empty", sub_pool);
  paged = paged && pool.supply().pages_move();
  const std::size_t range_bytes = pages_for(pool, {0, std::min(bytes, kLargestBlock)}).end;
  Block* record = paged ? take_retired(pool, range_bytes, stream) : make_record(pool);
  if (record == nullptr) {
    guard.unlock();
    Request request{bytes, {}, nullptr, stream, false};
    record = pool.until_supplied(request, [&] { return add_range(pool, range_bytes); });
    guard.lock();
  }
  record->bytes = bytes;
  if (sub_pool == nullptr) return record;
  if (sub_pool->budget->asleep) {
    retire_reservation(*record);
    throw DeviceError(concat("empty: ", asleep_in(*sub_pool->budget)));
  }
  record->sub_pool = sub_pool;
  sub_pool->blocks.push(record);
  return record;
}

void commit(Allocation& allocation, ByteRange range) {
  auto& record = static_cast<Block&>(allocation);
  if (commit_in_place(record, range)) return;
  PoolState& pool = record.reservation->pool;
  Request request{range.end - range.begin, {}, record.arena, nullptr, false};
  Pages taken;
  SmallVector<Address, 4> added;
  pool.until_supplied(request, [&] {
    Commit commit(record, range, request, taken);
    Supply::Outcome outcome = commit.attempt();
    if (outcome.done && observed(Topic::pools)) {
      for (const Block* page : taken) added.push_back(page->address);
    }
    return outcome;
  });
  for (const Address address : added) {
    tell(pool.listener(), PoolChange::allocated, address, page_size_of(pool), pool_name_of(record));
  }
}

void decommit(Allocation& allocation, ByteRange range) {
  auto& record = static_cast<Block&>(allocation);
  Reservation& reservation = *record.reservation;
  PoolState& pool = reservation.pool;
  SmallVector<Address, 4> freed;
  std::unique_lock guard(pool.arenas());
  require_awake("decommit", record.sub_pool);
  const char* const holder = [&]() -> const char* {
    const LoneHistoryLock lock(record);
    if (const char* const found = Loan::holder_of(record, range)) return found;
    reservation.committed.assign(range, false);
    const ByteRange pages = pages_for(pool, range);
    for (auto page = reservation.pages.lower_bound(pages.begin);
         page != reservation.pages.end() && page->first < pages.end;) {
      if (reservation.committed.first_in(bytes_needing(pool, page->first)) != nullptr) {
        ++page;
        continue;
      }
      if (observed(Topic::pools)) freed.push_back(page->second->address);
      free_page(record, *page->second);
      page = reservation.pages.erase(page);
    }
    return nullptr;
  }();
  const bool trims = pool.trims();
  guard.unlock();
  if (holder != nullptr) {
    throw DeviceError(concat("decommit: ", holder, " can still reach these bytes; drop it first"));
  }
  for (const Address address : freed)
    tell(pool.listener(), PoolChange::freeing, address, page_size_of(pool));
  if (trims) pool.trim();
  if (!freed.empty()) tell(pool.listener(), PoolChange::resized);
}

std::shared_ptr<void> keep_readable(Allocation& record) {
  std::atomic<std::size_t>& views = record.reservation->pool.backing().loose_views();
  ++views;
  return {&views, [](std::atomic<std::size_t>* count) { --*count; }};
}

bool needs_whole(Allocation& record) {
  if (record.reservation->first != nullptr) return false;
  const LoneHistoryLock lock(record);
  return record.reservation->whole == nullptr;
}

bool attach_whole(Allocation& record, Allocation& whole) {
  const LoneHistoryLock lock(record);
  if (record.reservation->whole != nullptr) return false;
  record.history.reset(whole.history.pending());
  record.address = whole.address;
  record.reservation->whole = &whole;
  return true;
}

void retire_reservation(Block& record) noexcept {
  Reservation& reservation = *record.reservation;
  if (reservation.first == nullptr) return delete_record(record);
  for (const auto& [offset, page] : reservation.pages) free_page(record, *page);
  reservation.pages.clear();
  reservation.committed.clear();
  record.history.flatten();
  reservation.pool.retired().push(&record);
}

void release_retired_ranges(PoolState& pool) { release_ranges(pool, 0); }

}  // namespace devhal::detail
