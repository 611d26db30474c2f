#include "api/raw_memory.h"

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "api/pointer_table.h"
#include "base/lifecycle.h"
#include "runtime/exports.h"
#include "runtime/internals.h"

namespace devhal::detail::raw {
namespace {

struct Entry {
  BlockRef block;
  Lender lender = nullptr;
  std::unique_ptr<std::vector<Stream>> streams = {};  ///< From `record_stream`, or null.
};

struct alignas(kCacheLine) Shard {
  Entry* find(Lender lender, const void* pointer) {
    Entry* const entry = entries.find(pointer);
    return entry != nullptr && entry->lender == lender ? entry : nullptr;
  }

  SpinLock lock;
  PointerTable<Entry> entries;
};

struct Shards {
  void lock() {
    for (Shard& shard : all) shard.lock.lock();
  }
  void unlock() {
    for (Shard& shard : all) shard.lock.unlock();
  }

  std::array<Shard, 61> all;
};

/// Never destroyed, so that static destructors may free in any order.
Shards& shards() {
  static auto* const state = new Shards;
  return *state;
}

HeldAcrossFork raw_memory_across_fork(shards());

/// By region, since threads that contend get address ranges of their own.
Shard& shard_of(const void* pointer) {
  auto& all = shards().all;
  return all[(reinterpret_cast<std::uintptr_t>(pointer) >> 28) % all.size()];
}

[[gnu::noinline]] void fence_streams(const Entry& entry) noexcept {
  Allocation& block = *entry.block.get();
  for (const Stream& stream : *entry.streams) {
    fence_use(make_use(&block, 0, block.bytes, Access::write), stream,
              Internals::state(stream).frontier_for_free(block.bytes));
  }
}

}  // namespace

void add(Lender lender, void* pointer, BlockRef block) {
  Entry entry{std::move(block),
              lender};  // Before the lock, so that a failure frees it after the lock.
  Shard& shard = shard_of(pointer);
  const std::lock_guard lock(shard.lock);
  shard.entries.insert(pointer, std::move(entry));
}

BlockRef find(Lender lender, const void* pointer) {
  Shard& shard = shard_of(pointer);
  const std::lock_guard lock(shard.lock);
  const Entry* entry = shard.find(lender, pointer);
  return entry != nullptr ? entry->block : BlockRef();
}

bool record_stream(const void* pointer, const Stream& stream) {
  Internals::state(stream).mark_frees();
  Shard& shard = shard_of(pointer);
  const std::lock_guard lock(shard.lock);
  Entry* entry = shard.find(&kStreamOrdered, pointer);
  if (entry == nullptr) return false;
  if (!entry->streams) entry->streams = std::make_unique<std::vector<Stream>>();
  if (std::ranges::find(*entry->streams, stream) == entry->streams->end()) {
    entry->streams->push_back(stream);
  }
  return true;
}

BlockRef remove(Lender lender, const void* pointer) noexcept {
  Shard& shard = shard_of(pointer);
  shard.lock.lock();
  Entry entry = shard.find(lender, pointer) != nullptr ? shard.entries.extract(pointer) : Entry();
  shard.lock.unlock();
  if (entry.streams) fence_streams(entry);
  return std::move(entry.block);
}

}  // namespace devhal::detail::raw
