#include "pool/pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/address_space.h"
#include "base/last_error.h"
#include "base/sanitizer.h"
#include "base/text.h"
#include "devhal/error.h"
#include "pool/supply.h"

namespace devhal::detail {

/// Locks, in the order in which they are taken: the hooks' growth mutex, `growth_`, the arenas.
class Pool::State {
 public:
  State(std::string name, MemorySource& source, const PoolSettings& settings, PoolHooks hooks)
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
  ~State() { supply_.dismantle(); }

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
    for (const auto& arena : arenas_) {
      for (const Heap& heap : arena->heaps()) visits += heap.visits();
    }
    return visits;
  }

  void spread() { arenas_.spread(); }

  void keep_all() { backing_.keep_all(); }
  std::mutex& growth_lock() { return growth_; }
  const PoolListener& listener() const { return hooks_.changed; }
  Arenas& arenas() { return arenas_; }
  std::unique_ptr<State> successor(MemorySource& source) const {
    return std::make_unique<State>(name_, source, settings_, hooks_);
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
    is_quick(*block) ? arena.put_quick(block) : block->heap->put(block);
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
    if (backing_.poisons()) allow_access(block->address.flat(), bytes + padding_);
    return block;
  }

  [[gnu::noinline]] Block* allocate_from_supply(Request request) {
    request.may_wait = !hooks_.may_wait || hooks_.may_wait();
    for (Shortage shortage;;) {
      request.backlog = hooks_.backlog != nullptr ? hooks_.backlog() : 0;
      Supply::Outcome outcome;
      bool hopeless = false;
      poll();
      exclusively([&] {
        hopeless = request.bytes > std::min({settings_.memory_limit, kLargestBlock,
                                             backing_.traits().largest_block});
        if (hopeless) return;
        request.placement = place(settings_, request.bytes + padding_);
        outcome = supply_.attempt(request);
      });
      if (outcome.block != nullptr) return outcome.block;
      if (!outcome.wait.empty()) {
        await_any(outcome.wait);
      } else if (hopeless || !hooks_.reclaim || !hooks_.reclaim(shortage)) {
        throw out_of_memory(request.bytes);
      }
    }
  }

  void await_any(const Clock& points) const {
    if (points.size() > 1 && hooks_.await_any) {
      hooks_.await_any(points);
    } else {
      points.begin()->timeline->await(points.begin()->seq);
    }
  }

  OutOfMemoryError out_of_memory(std::size_t bytes) {
    MemoryInfo device;
    run_blocking([&] { device = backing_.info(); });
    std::string message = tidied([&] {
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

  template <class Read>
  auto tidied(Read read) -> decltype(read()) {
    const std::lock_guard guard(arenas_);
    supply_.tidy();
    return read();
  }

  void collect_pending(Clock& oldest, Clock& newest) {
    for (const auto& arena : arenas_) {
      for (const Heap& heap : arena->heaps()) heap.collect_pending(oldest, newest);
    }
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

  /// Runs a step that may grow or shrink the pool.
  template <class Step>
  void exclusively(Step step) {
    run_blocking([&] {
      std::unique_lock<std::mutex> outer;
      if (hooks_.growth_mutex != nullptr) outer = std::unique_lock(*hooks_.growth_mutex);
      const std::lock_guard guard(growth_);
      step();
      release_excess();
    });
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
    for (const auto& arena : arenas_) {
      for (Heap& heap : arena->heaps()) heap.retire_oldest();
    }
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

  /// Honours the limits, unless a growth mutex is taken: then a later call does.
  void trim() noexcept {
    if (releasable_excess() == 0) return;
    hooks_.release_may_stall ? run_blocking([this] { try_release_excess(); })
                             : try_release_excess();
  }

  void try_release_excess() noexcept {
    std::unique_lock<std::mutex> outer;
    if (hooks_.growth_mutex != nullptr) {
      // This thread may own it. POSIX then promises a refusal, where `try_lock` is undefined.
      if (pthread_mutex_trylock(hooks_.growth_mutex->native_handle()) != 0) return;
      outer = std::unique_lock(*hooks_.growth_mutex, std::adopt_lock);
    }
    const std::unique_lock guard(growth_, std::try_to_lock);
    try {
      if (guard.owns_lock()) release_excess();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next free tries again.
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
};

Pool::Pool(std::string name, MemorySource& source, const PoolSettings& settings, PoolHooks hooks)
    : state_(std::make_unique<State>(std::move(name), source, settings, std::move(hooks))) {}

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
  state_->shrink([](Supply& supply) { supply.release_all(); });
  tell(state_->listener(), PoolChange::emptied);
}

void Pool::drop_spare_records(bool (*unused)()) { state_->drop_spare_records(unused); }

void Pool::release(Address address, std::size_t bytes) {
  state_->shrink([&](Supply& supply) { supply.release_at(address, bytes); });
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
      if (block.state == BlockState::used) visit(const_cast<Block&>(block));
    }
  }
}

void Pool::restart(MemorySource& source) {
  const State* abandoned = state_.release();
  state_ = abandoned->successor(source);
  tell(state_->listener(), PoolChange::restarted);
}

void Pool::validate() { state_->validate(); }

std::size_t Pool::visits() { return state_->visits(); }

void Pool::spread() { state_->spread(); }

}  // namespace devhal::detail
