#pragma once

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "base/address_space.h"
#include "base/last_error.h"
#include "base/sanitizer.h"
#include "base/text.h"
#include "devhal/error.h"
#include "pool/hooks.h"
#include "pool/supply.h"

namespace devhal::detail {

/// What a `Pool` is made of. Locks, in the order in which they are taken: the hooks' growth mutex,
/// `growth_`, the arenas.
class PoolState {
 public:
  PoolState(std::string name, MemorySource& source, const PoolSettings& settings, PoolHooks hooks)
      : backing_(source),
        arenas_(backing_.poisons()),
        padding_(backing_.traits().padding),
        stats_(arenas_, hooks_.changed),
        supply_(arenas_, stats_, backing_, settings_),
        name_(std::move(name)),
        hooks_(std::move(hooks)),
        device_total_(backing_.info().total) {
    adopt(settings.in_bytes(device_total_));
  }
  ~PoolState() { supply_.dismantle(); }

  // The usual allocation and free make no call, and so need no stack frame.

  Block* allocate(std::size_t bytes, Timeline* stream, bool in_order) {
    Arena* const arena = arenas_.try_enter();
    return arena != nullptr ? allocate_in(*arena, bytes, stream, in_order)
                            : enter_and_allocate(bytes, stream, in_order);
  }

  void free(Block* block) noexcept {
    Arena& arena = *block->arena;
    if (block->history.indexed() || !arena.lock.try_lock()) [[unlikely]]
      return lock_and_free(block);
    if (!is_quick(*block) || trims_) [[unlikely]]
      return free_and_unlock(block);
    arena.allocated -= charge_of(block->bytes);
    arena.put_quick(block);
    arena.lock.unlock();
  }

  [[gnu::noinline]] Block* allocate_observed(std::size_t bytes, Timeline* stream, bool in_order) {
    Block* block = allocate(bytes, stream, in_order);
    tell(hooks_.changed, PoolChange::allocated, block->address, bytes);
    return block;
  }

  [[gnu::noinline]] void free_observed(Block* block) noexcept {
    const Address address = block->address;
    const std::size_t bytes = block->bytes;
    tell(hooks_.changed, PoolChange::freeing, address, bytes);
    free(block);
    tell(hooks_.changed, PoolChange::freed, address, bytes);
  }

  void configure(const PoolSettings& asked) {
    const PoolSettings settings = asked.in_bytes(device_total_);
    poll();
    exclusively([&] {
      std::unique_lock guard(arenas_);
      if (settings.memory_limit != settings_.memory_limit &&
          settings.memory_limit < stats_.allocated()) {
        throw ValueError(concat("memory_limit: ", name_, " already has ",
                                format_bytes(stats_.allocated()), " in use, more than ",
                                format_bytes(settings.memory_limit), ". Free some first"));
      }
      const bool same_kind = settings.kind == settings_.kind;
      supply_.tidy();
      adopt(settings);
      guard.unlock();
      if (!same_kind) supply_.release_all();
    });
  }

  /// Runs `release` on an up-to-date supply.
  template <class Release>
  void shrink(Release release) {
    poll();
    exclusively([&] {
      tidied([] {});
      release(supply_);
    });
  }

  /// Runs `read` on up-to-date statistics.
  template <class Read>
  auto observe(Read read) {
    if (poll()) {
      tidied([] {});
      trim();
    }
    return tidied([&] { return read(stats_); });
  }

  MemoryStats stats() {
    return observe([&](const PoolStats& totals) {
      MemoryStats stats = totals.stats();
      stats.limit = settings_.memory_limit;
      stats.page_size = backing_.traits().page_size;
      return stats;
    });
  }

  std::size_t pending_bytes() {
    const std::lock_guard guard(arenas_);
    retire_oldest();
    return stats_.pending();
  }

  Clock pending_points() {
    Clock oldest;
    Clock newest;
    tidied([&] { collect_pending(oldest, newest); });
    return newest;
  }

  void drop_spare_records(bool (*unused)()) {
    std::unique_lock guard(arenas_);
    if (!unused()) return;
    bool dropped = false;
    for (const auto& arena : arenas_) dropped = arena->drop_spare_records() || dropped;
    guard.unlock();
    if (dropped) trim_heap();
  }

  void inspect(const std::function<void(Occupancy, const MemoryStats&)>& read) {
    poll();
    const std::lock_guard guard(growth_);
    tidied([&] {
      MemoryStats stats = stats_.stats();
      stats.limit = settings_.memory_limit;
      read({stats_.spans(), live_blocks(arenas_)}, stats);
    });
  }

  void validate() {
    const std::lock_guard guard(arenas_);
    stats_.validate();
  }

  std::size_t visits() {
    const std::lock_guard guard(arenas_);
    std::size_t visits = 0;
    arenas_.for_each_heap([&](const Heap& heap) { visits += heap.visits(); });
    return visits;
  }

  void spread() { arenas_.spread(); }

  void keep_all() { backing_.keep_all(); }
  std::mutex& growth_lock() { return growth_; }
  const PoolListener& listener() const { return hooks_.changed; }
  Arenas& arenas() { return arenas_; }
  std::unique_ptr<PoolState> successor(MemorySource& source) const {
    return std::make_unique<PoolState>(name_, source, settings_, hooks_);
  }
  PoolStats& totals() { return stats_; }
  Supply& supply() { return supply_; }
  Backing& backing() { return backing_; }
  const std::string& name() const { return name_; }
  BlockList& retired() { return retired_; }
  std::size_t& reserved_addresses() { return reserved_addresses_; }

  template <class Read>
  auto tidied(Read read) -> decltype(read()) {
    const std::lock_guard guard(arenas_);
    supply_.tidy();
    return read();
  }

  /// Runs a step that may grow or shrink the pool.
  template <class Step>
  void exclusively(Step step) {
    run_blocking([this, &step] {
      std::unique_lock<std::mutex> outer;
      if (hooks_.growth_mutex != nullptr) outer = std::unique_lock(*hooks_.growth_mutex);
      const std::lock_guard guard(growth_);
      step();
      release_excess();
      const std::lock_guard all(arenas_);
      arenas_.side().prune(backing_.traits().page_size);
    });
  }

  /// The same, unless a growth mutex is taken or the host's memory runs out: then it returns false.
  template <class Step>
  bool try_exclusively(Step step) noexcept {
    bool done = false;
    const auto try_step = [&] {
      std::unique_lock<std::mutex> outer;
      if (hooks_.growth_mutex != nullptr) {
        // This thread may own it. POSIX then promises a refusal, where `try_lock` is undefined.
        if (pthread_mutex_trylock(hooks_.growth_mutex->native_handle()) != 0) return;
        outer = std::unique_lock(*hooks_.growth_mutex, std::adopt_lock);
      }
      const std::unique_lock guard(growth_, std::try_to_lock);
      if (!guard.owns_lock()) return;
      step();
      done = true;
    };
    try {
      hooks_.release_may_stall ? run_blocking(std::ref(try_step)) : try_step();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the result says so.
    }
    return done;
  }

  /// Returns a block that no longer counts as live to its arena, which is locked.
  void put(Block* block) noexcept {
    is_quick(*block) ? block->arena->put_quick(block) : block->heap->put(block);
  }
  /// A block that a `side` heap has ready, or if that is null the first arena; or null. The arenas
  /// are locked.
  Block* take(std::size_t bytes, Timeline* stream, Heap* side) {
    if (bytes > kLargestBlock || settings_.kind == PoolKind::none) return nullptr;
    const auto [heap_kind, size] = place(settings_, bytes + padding_);
    Block* block =
        side != nullptr ? side->take(size, stream) : arenas_.first().take(heap_kind, size, stream);
    if (block == nullptr) return nullptr;
    block->bytes = bytes;
    stats_.add_live(*block);
    return block;
  }
  /// Tells AddressSanitizer that a block is live.
  void open_up(const Block& block) const {
    if (backing_.poisons())
      allow_access(block.address.flat(), std::min(block.size, block.bytes + padding_));
  }

  /// Whether a free must call `trim`. Any lock serves.
  bool trims() const { return trims_; }
  /// Honours the limits, unless a growth mutex is taken: then a later call does.
  void trim() noexcept {
    if (releasable_excess() != 0) try_exclusively([this] { release_excess(); });
  }

  /// Places a request, and tries the supply once. It runs `exclusively`.
  Supply::Outcome attempt(Request& request, const std::shared_ptr<MemorySource>& plugin = {}) {
    if (request.bytes >
        std::min({settings_.memory_limit, kLargestBlock, backing_.traits().largest_block})) {
      return {.hopeless = true};
    }
    if (plugin) {
      request.placement = {HeapKind::single_use, charge_of(request.bytes + padding_)};
      return supply_.attempt(request, plugin);
    }
    request.placement = place(settings_, request.bytes + padding_);
    return supply_.attempt(request);
  }

  /// Runs `attempt` exclusively until it succeeds, and waits or reclaims memory in
  /// between. Throws OutOfMemoryError for the request's bytes.
  template <class Attempt>
  Block* until_supplied(Request& request, Attempt attempt) {
    request.may_wait = !hooks_.may_wait || hooks_.may_wait();
    for (Shortage shortage;;) {
      request.backlog = hooks_.backlog != nullptr ? hooks_.backlog() : 0;
      Supply::Outcome outcome;
      poll();
      exclusively([&] { outcome = attempt(); });
      if (outcome.block != nullptr || outcome.done) return outcome.block;
      if (!outcome.wait.empty()) {
        await_any(outcome.wait);
      } else if (outcome.hopeless || !hooks_.reclaim || !hooks_.reclaim(shortage)) {
        throw out_of_memory(request.bytes, outcome.reason);
      }
    }
  }

 private:
  /// The arenas are locked, or not yet shared.
  void adopt(const PoolSettings& settings) {
    settings_ = settings;
    if (settings.memory_limit == Settings::kDefaultLimit) settings_.memory_limit = device_total_;
    if (settings.kind == PoolKind::none) settings_.cache_limit = 0;
    trims_ = settings_.cache_limit != Settings::kDefaultLimit ||
             stats_.reserved() > settings_.memory_limit;
    const bool quick = place(settings_, 1).heap_kind == HeapKind::small && !backing_.poisons() &&
                       padding_ < Arena::kLargestQuick;
    largest_quick_block_ = quick ? Arena::kLargestQuick : 0;
    largest_quick_request_ = quick ? Arena::kLargestQuick - padding_ : 0;
  }

  [[gnu::noinline]] Block* enter_and_allocate(std::size_t bytes, Timeline* stream, bool in_order) {
    return allocate_in(arenas_.enter(), bytes, stream, in_order);
  }

  /// Unlocks the arena.
  [[gnu::always_inline]] Block* allocate_in(Arena& arena, std::size_t bytes, Timeline* stream,
                                            bool in_order) {
    if (bytes <= largest_quick_request_ && arena.allocated + charge_of(bytes) <= arena.ceiling) {
      if (Block* block = arena.take_quick(align_up(bytes + padding_, kGrain), stream)) [[likely]] {
        block->bytes = bytes;
        arena.allocated += charge_of(bytes);
        arena.lock.unlock();
        return block;
      }
    }
    return allocate_from_heap(arena, bytes, stream, in_order);
  }

  bool is_quick(const Block& block) const {
    return block.size <= largest_quick_block_ && block.arena->reuses(block.heap);
  }

  [[gnu::noinline]] void lock_and_free(Block* block) noexcept {
    block->history.flatten();
    block->arena->lock.lock();
    free_and_unlock(block);
  }

  [[gnu::noinline]] void free_and_unlock(Block* block) noexcept {
    Arena& arena = *block->arena;
    arena.allocated -= charge_of(block->bytes);
    put(block);
    const bool trims = trims_;
    arena.lock.unlock();
    if (trims) trim();
  }

  /// Unlocks the arena.
  [[gnu::noinline]] Block* allocate_from_heap(Arena& arena, std::size_t bytes, Timeline* stream,
                                              bool in_order) {
    std::unique_lock guard(arena.lock, std::adopt_lock);
    Block* block = nullptr;
    if (bytes <= kLargestBlock && settings_.kind != PoolKind::none) {
      const Placement placement = place(settings_, bytes + padding_);
      if (const std::size_t alone = supply_.size_alone(placement.size)) [[unlikely]]
        block = arena.heap(HeapKind::whole).take(alone, stream);
      if (block == nullptr) block = arena.take(placement.heap_kind, placement.size, stream);
    }
    if (block == nullptr) [[unlikely]] {
      guard.unlock();
      block = allocate_from_supply({bytes, {}, &arena, stream, in_order});
    } else {
      block->bytes = bytes;
      if (arena.allocated + charge_of(bytes) <= arena.ceiling) [[likely]] {
        arena.allocated += charge_of(bytes);
      } else {
        guard.unlock();
        const std::lock_guard all(arenas_);
        stats_.add_live(*block);
      }
    }
    open_up(*block);
    return block;
  }

  [[gnu::noinline]] Block* allocate_from_supply(Request request) {
    return until_supplied(request, [&] { return attempt(request); });
  }

  void await_any(const Clock& points) const {
    if (points.size() > 1 && hooks_.await_any) {
      hooks_.await_any(points);
    } else {
      points.begin()->timeline->await(points.begin()->seq);
    }
  }

  OutOfMemoryError out_of_memory(std::size_t bytes, const std::string& reason) {
    MemoryInfo device;
    run_blocking([&] { device = backing_.info(); });
    std::string message = tidied([&] {
      if (!reason.empty()) {
        return concat(name_, " is out of memory: asked for ", format_bytes(bytes), ", but ",
                      reason);
      }
      const std::size_t limit = settings_.memory_limit;
      if (const std::size_t most = backing_.traits().largest_block; bytes > most) {
        return concat(name_, " is out of memory: asked for ", format_bytes(bytes),
                      ", but its driver allows no block over ", format_bytes(most),
                      ". Split the data");
      }
      const bool limited = bytes > limit - std::min(limit, stats_.reserved() + kGrain);
      return concat(
          name_, " is out of memory: asked for ", format_bytes(bytes), " with ", stats_.describe(),
          " The limit is ", format_bytes(limit),
          limited ? "" : concat(", but the device has ", format_bytes(device.free), " free"),
          limited && limit < device_total_ ? ". Free some memory, or raise memory_limit"
                                           : ". Free some memory, or ask for less");
    });
    // A caller who is quiet will try again.
    if (!errors_are_quiet() && hooks_.ran_out) hooks_.ran_out(bytes, message);
    return OutOfMemoryError(message);
  }

  void collect_pending(Clock& oldest, Clock& newest) {
    arenas_.for_each_heap([&](const Heap& heap) { heap.collect_pending(oldest, newest); });
  }

  /// Asks the drivers how far the work on pending blocks has got. Returns `trims_`.
  bool poll() {
    Clock oldest;
    Clock newest;
    const bool trims = tidied([&] {
      collect_pending(oldest, newest);
      return trims_;
    });
    for (const Point& point : oldest) point.peek();
    for (const Point& point : newest) point.peek();
    return trims;
  }

  void run_blocking(const std::function<void()>& step) const {
    hooks_.run_blocking ? hooks_.run_blocking(step) : step();
  }

  std::size_t excess() const {
    const auto over = [](std::size_t bytes, std::size_t limit) {
      return bytes - std::min(bytes, limit);
    };
    return std::max(over(stats_.idle(), settings_.cache_limit),
                    over(stats_.reserved(), settings_.memory_limit));
  }

  void retire_oldest() {
    arenas_.for_each_heap([](Heap& heap) { heap.retire_oldest(); });
  }

  /// The excess, or 0 if none of it can go. Every free may call this, so it makes no full sweep.
  std::size_t releasable_excess() {
    const std::lock_guard guard(arenas_);
    retire_oldest();
    if (excess() == 0) return 0;
    for (const auto& arena : arenas_) arena->flush();
    return supply_.may_release() ? excess() : 0;
  }

  void release_excess() {
    if (!trims_) return;
    for (std::size_t bytes = 0; (bytes = releasable_excess()) != 0;) {
      if (supply_.release(bytes) == 0) break;
    }
  }

  Backing backing_;
  Arenas arenas_;
  const std::size_t padding_;
  // Written under `growth_` with all the arenas locked, so any one lock serves to read.
  std::size_t largest_quick_request_ = 0;
  std::size_t largest_quick_block_ = 0;
  bool trims_ = false;
  PoolSettings settings_;

  alignas(kCacheLine) PoolStats stats_;
  Supply supply_;
  std::mutex growth_;
  const std::string name_;
  const PoolHooks hooks_;
  const std::size_t device_total_;

  // Of reservations, under the arenas' locks.
  BlockList retired_;  ///< The records of dropped ones, which still have their ranges.
  std::size_t reserved_addresses_ = 0;
};

}  // namespace devhal::detail
