#include "stream/poison.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "base/fork.h"
#include "stream/device_state.h"

namespace devhal::detail {
namespace {

using BlockKey = std::pair<const Allocation*, std::uint64_t>;

struct Stain {
  ByteRange range;
  FailurePtr failure;
};

/// Freed blocks, and the work that was queued when they were found to be.
struct Retirement {
  std::vector<BlockKey> blocks;
  std::vector<Point> readers;
};

struct Table {
  std::mutex mutex;
  std::map<BlockKey, std::vector<Stain>> blocks;
  Retirement retirement;
  bool has_inherited_devices = false;
};

Table& table() {
  static auto* const state = new Table;
  return *state;
}

const HeldAcrossFork held_across_fork(table().mutex);

void cut_out(std::vector<Stain>& stains, ByteRange hole) {
  std::vector<Stain> kept;
  for (const Stain& stain : stains) {
    const ByteRange before{stain.range.begin, std::min(stain.range.end, hole.begin)};
    const ByteRange after{std::max(stain.range.begin, hole.end), stain.range.end};
    if (!before.empty()) kept.push_back({before, stain.failure});
    if (!after.empty()) kept.push_back({after, stain.failure});
  }
  stains = std::move(kept);
}

/// Ends the retirement under way if its readers are done. Returns whether none is left.
bool finish_retirement(Table& state) {
  const auto& [blocks, readers] = state.retirement;
  if (!std::all_of(readers.begin(), readers.end(), [](Point p) { return p.complete(); })) {
    return false;
  }
  for (const BlockKey& key : blocks) state.blocks.erase(key);
  state.retirement = {};
  poison_exists.store(state.has_inherited_devices || !state.blocks.empty(),
                      std::memory_order_release);
  return true;
}

}  // namespace

FailurePtr find_poison(Uses uses) {
  Table& state = table();
  const std::lock_guard lock(state.mutex);
  for (const Use& use : uses) {
    if (state.has_inherited_devices && use.block->device->inherited()) {
      return use.block->device->fault();
    }
    if (use.access != Access::read) continue;
    const auto entry = state.blocks.find({use.block, use.generation});
    if (entry == state.blocks.end()) continue;
    for (const Stain& stain : entry->second) {
      if (stain.range.overlaps(use.range)) return stain.failure;
    }
  }
  return nullptr;
}

void set_poison(Uses uses, const FailurePtr& failure) {
  Table& state = table();
  const std::lock_guard lock(state.mutex);
  for (const Use& use : uses) {
    const BlockKey key{use.block, use.generation};
    if (use.access != Access::write || (!failure && !state.blocks.contains(key))) continue;
    std::vector<Stain>& stains = state.blocks[key];
    cut_out(stains, use.range);
    if (failure) stains.push_back({use.range, failure});
    if (stains.empty()) state.blocks.erase(key);
  }
  poison_exists.store(state.has_inherited_devices || !state.blocks.empty(),
                      std::memory_order_release);
}

void cure_poison(const Use& use, const FailurePtr& failure) {
  Table& state = table();
  const std::lock_guard lock(state.mutex);
  const auto entry = state.blocks.find({use.block, use.generation});
  if (entry == state.blocks.end()) return;
  std::vector<Stain> cured, others;
  for (const Stain& stain : entry->second) {
    (stain.failure == failure ? cured : others).push_back(stain);
  }
  cut_out(cured, use.range);
  others.insert(others.end(), cured.begin(), cured.end());
  entry->second = std::move(others);
  if (entry->second.empty()) state.blocks.erase(entry);
  poison_exists.store(state.has_inherited_devices || !state.blocks.empty(),
                      std::memory_order_release);
}

void poison_inherited_devices() {
  table().has_inherited_devices = true;
  poison_exists = true;
}

void sweep_poison(std::vector<Point> (*in_flight)()) {
  Table& state = table();
  Retirement next;
  {
    const std::lock_guard lock(state.mutex);
    if (!finish_retirement(state)) return;
    for (const auto& [key, stains] : state.blocks) {
      if (key.first->generation.load(std::memory_order_acquire) != key.second) {
        next.blocks.push_back(key);
      }
    }
  }
  if (next.blocks.empty()) return;
  next.readers = in_flight();
  const std::lock_guard lock(state.mutex);
  state.retirement = std::move(next);
  finish_retirement(state);
}

}  // namespace devhal::detail
