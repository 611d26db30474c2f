#include "stream/poison.h"

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "base/lifecycle.h"
#include "stream/device_state.h"

namespace devhal::detail {
namespace {

using BlockKey = std::pair<const Allocation*, std::uint64_t>;

struct Table {
  /// Changes the poison of a block, which is listed only while it has some.
  template <class Change>
  void update(const Use& use, Change change) {
    const auto entry = blocks.try_emplace({use.block, use.generation}).first;
    entry->second.update(use.range, [&](ByteRange /*bytes*/, FailurePtr& old) { change(old); });
    if (entry->second.empty()) blocks.erase(entry);
    publish();
  }
  bool lists(const Use& use) const { return blocks.contains({use.block, use.generation}); }
  void publish() const {
    poison_exists.store(has_inherited_devices || !blocks.empty(), std::memory_order_release);
  }

  /// Forgets the freed blocks, if the work that might read them has been issued. Returns whether
  /// none is left.
  bool forget_freed() {
    if (freed.empty()) return true;
    if (!readers_done()) return false;
    for (const BlockKey& key : freed) blocks.erase(key);
    freed.clear();
    publish();
    return true;
  }

  std::mutex mutex;
  std::map<BlockKey, RangeMap<FailurePtr>> blocks;
  std::vector<BlockKey> freed;
  std::function<bool()> readers_done;
  std::size_t calls_since_sweep = 0;
  std::size_t live_at_sweep = 0;
  bool has_inherited_devices = false;
};

Table& table() {
  static auto* const state = new Table;
  return *state;
}

HeldAcrossFork poison_across_fork(table().mutex);

}  // namespace

FailurePtr find_poison(Uses uses) {
  Table& state = table();
  const std::lock_guard lock(state.mutex);
  for (const Use& use : uses) {
    if (state.has_inherited_devices && device_of(*use.block).inherited()) {
      return device_of(*use.block).fault();
    }
    if (use.access != Access::read) continue;
    const auto entry = state.blocks.find({use.block, use.generation});
    if (entry == state.blocks.end()) continue;
    if (const FailurePtr* failure = entry->second.first_in(use.range)) return *failure;
  }
  return nullptr;
}

void set_poison(Uses uses, const FailurePtr& failure) {
  Table& state = table();
  const std::lock_guard lock(state.mutex);
  for (const Use& use : uses) {
    if (use.access != Access::write || (!failure && !state.lists(use))) continue;
    state.update(use, [&](FailurePtr& old) { old = failure; });
  }
}

void cure_poison(const Use& use, const FailurePtr& failure) {
  Table& state = table();
  const std::lock_guard lock(state.mutex);
  state.update(use, [&](FailurePtr& old) {
    if (old == failure) old = nullptr;
  });
}

void poison_inherited_devices() {
  table().has_inherited_devices = true;
  table().publish();
}

void sweep_poison(std::function<bool()> (*watch)()) {
  constexpr std::size_t kBlocksPerCall = 16;
  Table& state = table();
  const std::lock_guard lock(state.mutex);
  ++state.calls_since_sweep;
  if (!state.forget_freed()) return;
  // Enough calls, or enough new blocks, pay for a look at them all.
  if (state.calls_since_sweep * kBlocksPerCall < state.blocks.size() &&
      state.blocks.size() < 2 * state.live_at_sweep)
    return;
  state.calls_since_sweep = 0;
  for (const auto& [key, ranges] : state.blocks) {
    if (key.first->generation.load(std::memory_order_acquire) != key.second) {
      state.freed.push_back(key);
    }
  }
  state.live_at_sweep = state.blocks.size() - state.freed.size();
  if (!state.freed.empty()) state.readers_done = watch();
  state.forget_freed();
}

}  // namespace devhal::detail
