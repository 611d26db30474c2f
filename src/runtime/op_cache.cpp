#include "runtime/op_cache.h"

#include <list>
#include <mutex>
#include <unordered_map>

#include "base/lifecycle.h"
#include "base/spin.h"

namespace devhal::detail {
namespace {

struct Entry {
  OpKey key;
  OpPlan plan;
};

struct ByValue {
  std::size_t operator()(const OpKey* key) const noexcept { return key->hash(); }
  bool operator()(const OpKey* a, const OpKey* b) const { return *a == *b; }
};

struct Cache {
  void trim() {
    for (; entries.size() > info.capacity; ++info.evictions) {
      index.erase(&entries.back().key);
      entries.pop_back();
    }
  }

  SpinLock lock;
  std::list<Entry> entries;  ///< The most recently used first.
  std::unordered_map<const OpKey*, std::list<Entry>::iterator, ByValue, ByValue> index;
  OpCacheInfo info{.capacity = kDefaultOpCacheCapacity};
};

Cache& cache() {
  static auto* const state = new Cache;
  return *state;
}

HeldAcrossFork op_cache_across_fork(cache().lock);

}  // namespace

bool find_plan(const OpKey& key, OpPlan& plan) {
  Cache& state = cache();
  const std::lock_guard lock(state.lock);
  const auto found = state.index.find(&key);
  if (found == state.index.end()) {
    ++state.info.misses;
    return false;
  }
  ++state.info.hits;
  state.entries.splice(state.entries.begin(), state.entries, found->second);
  plan = found->second->plan;
  return true;
}

void keep_plan(const OpKey& key, const OpPlan& plan) {
  std::list<Entry> fresh;
  fresh.push_back({key, plan});
  Cache& state = cache();
  const std::lock_guard lock(state.lock);
  // Another thread may have made the same plan meanwhile.
  if (!state.index.emplace(&fresh.front().key, fresh.begin()).second) return;
  state.entries.splice(state.entries.begin(), fresh);
  state.trim();
}

void set_op_cache_capacity(std::size_t capacity) {
  Cache& state = cache();
  const std::lock_guard lock(state.lock);
  state.info.capacity = capacity;
  state.trim();
}

OpCacheInfo op_cache_state() {
  Cache& state = cache();
  const std::lock_guard lock(state.lock);
  state.info.size = state.entries.size();
  return state.info;
}

}  // namespace devhal::detail
