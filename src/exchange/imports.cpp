#include "exchange/imports.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "stream/poison.h"
#include "tools/races/checker.h"

namespace devhal::detail {
namespace {

using namespace std::chrono_literals;

struct Import : Allocation {
  Use use() { return make_use(this, 0, bytes, Access::write); }

  std::shared_ptr<void> owner;
  bool in_use = true;
  Clock last_uses;  ///< Set when it is released.
  std::list<Import>::iterator self;
};

struct Space : Allocation {
  std::size_t imports = 0;
};

struct Imports {
  using Spaces = std::map<std::pair<DeviceState*, std::uintptr_t>, Space>;

  Space& enter(DeviceState& device, std::uintptr_t handle) {
    const Spaces::key_type key(&device, handle);
    if (auto& spares = spare_spaces[&device]; !spares.empty() && !address_spaces.contains(key)) {
      spares.back().key() = key;
      address_spaces.insert(std::move(spares.back()));
      spares.pop_back();
    }
    Space& space = address_spaces[key];
    if (space.device == nullptr) space.device = &device;
    if (space.address.handle != handle) space.address.handle = handle;
    ++space.imports;
    return space;
  }

  /// A record is never deleted, so that of a handle which is gone serves the next one.
  void leave(Space& space) {
    if (--space.imports != 0 || space.address.handle == 0) return;
    ++space.generation;
    spare_spaces[space.device].push_back(
        address_spaces.extract({space.device, space.address.handle}));
  }

  std::mutex mutex;
  Spaces address_spaces;
  std::map<DeviceState*, std::vector<Spaces::node_type>> spare_spaces;
  std::list<Import> all;
  std::vector<Import*> released;  ///< With uses that were not complete.
  bool reaping = false;
  std::atomic<bool> exiting{false};
};

Imports& imports() {
  static auto* const state = new Imports;
  return *state;
}

/// Visits the parts of an import that none of the others which `count` cover.
template <class Counts, class Visit>
void visit_uncovered(const Use& freed, std::list<Import>& others, Counts counts, Visit visit) {
  std::vector<ByteRange> kept = {{freed.range.end, SIZE_MAX}};
  for (Import& other : others) {
    const Use use = other.use();
    if (use.block == freed.block && use.range.overlaps(freed.range) && counts(other)) {
      kept.push_back(use.range);
    }
  }
  std::ranges::sort(kept, {}, &ByteRange::begin);
  Use gap = freed;
  for (const ByteRange range : kept) {
    gap.range.end = range.begin;
    if (!gap.range.empty()) visit(gap);
    gap.range.begin = std::max(gap.range.begin, range.end);
  }
}

/// The addresses will serve other data. Bytes that another import still covers keep their poison.
void clear_poison(const Use& freed, std::list<Import>& others) {
  visit_uncovered(
      freed, others, [](const Import& /*other*/) { return true; },
      [](const Use& gap) { set_poison({&gap, 1}, nullptr); });
}

/// At the release, since the time of the owner's end depends on when queued work completes.
void forget_accesses(Import& import) {
  const std::lock_guard lock(imports().mutex);
  import.in_use = false;
  if (!races::checking()) return;
  visit_uncovered(
      import.use(), imports().all, [](const Import& other) { return other.in_use; }, races::forget);
}

/// An owner may hold a tensor over another import, and so on to any depth. So only a thread's
/// outermost call drops owners, one after another.
void destroy(Import& import) {
  static thread_local std::list<Import>* doomed = nullptr;
  Imports& state = imports();
  std::list<Import> own;
  {
    const std::lock_guard lock(state.mutex);
    own.splice(own.end(), state.all, import.self);
    if (any_poison()) clear_poison(import.use(), state.all);
    state.leave(static_cast<Space&>(*import.address_space));
  }
  if (doomed != nullptr) return doomed->splice(doomed->end(), own);
  doomed = &own;
  for (; !own.empty(); own.pop_front()) own.front().owner.reset();
  doomed = nullptr;
}

bool is_unused(const Import* import) {
  return std::ranges::all_of(import->last_uses, &Point::poll);
}

/// Polls, since waiting for one stream would keep the owners that others have finished with.
void reap() {
  pthread_setname_np(pthread_self(), "devhal-imports");
  Imports& state = imports();
  std::vector<Import*> waiting;
  for (auto pause = 200us; !state.exiting; pause = std::min<decltype(pause)>(2 * pause, 10ms)) {
    std::this_thread::sleep_for(pause);
    {
      const std::lock_guard lock(state.mutex);
      waiting.insert(waiting.end(), state.released.begin(), state.released.end());
      state.released.clear();
      state.reaping = !waiting.empty();
      if (!state.reaping) return;
    }
    std::erase_if(waiting, [&](Import* import) {
      if (state.exiting || !is_unused(import)) return false;
      destroy(*import);
      pause = 100us;
      return true;
    });
  }
}

}  // namespace

BlockRef import_block(DeviceState& device, Address address, std::size_t bytes,
                      std::shared_ptr<void> owner) {
  Imports& state = imports();
  const std::lock_guard lock(state.mutex);
  if (state.spare_spaces.empty()) std::atexit([] { imports().exiting = true; });
  Space& space = state.enter(device, address.handle);
  Import& import = state.all.emplace_front();
  import.self = state.all.begin();
  import.address = address;
  import.bytes = bytes;
  import.device = &device;
  import.references = 1;
  import.address_space = &space;
  import.owner = std::move(owner);
  return BlockRef(&import);
}

std::mutex& imports_mutex() { return imports().mutex; }

void forget_released_imports() {
  imports().released.clear();
  imports().reaping = false;
}

void visit_address_spaces(const std::function<void(Allocation&)>& visit) {
  for (auto& [key, space] : imports().address_spaces) visit(space);
}

void release_import(Allocation* block) noexcept {
  auto& import = static_cast<Import&>(*block);
  try {
    forget_accesses(import);
    {
      const Use use = import.use();
      const LoneHistoryLock lock(*use.block);
      use.block->history.collect(nullptr, use.range, use.access, import.last_uses);
    }
    if (is_unused(&import)) return destroy(import);
    Imports& state = imports();
    const std::lock_guard lock(state.mutex);
    state.released.push_back(&import);
    if (!state.reaping) std::thread(reap).detach();
    state.reaping = true;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the owner is kept for longer.
  }
}

}  // namespace devhal::detail
