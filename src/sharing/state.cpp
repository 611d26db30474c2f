#include "sharing/state.h"

#include <sys/mman.h>

#include <algorithm>
#include <climits>
#include <random>

#include "sharing/ipc/channel.h"
#include "sharing/ipc/keeper.h"
#include "sharing/reaper.h"
#include "stream/backlog.h"

namespace devhal::detail {

Mapping::~Mapping() {
  if (handle == 0) return;
  if (driver != nullptr) {
    driver->release(handle, bytes);
  } else {
    munmap(reinterpret_cast<void*>(handle), bytes);
  }
}

Store::Store() {
  // Unlike a process id, this is not handed to the next process, nor repeated in a container.
  std::random_device random;
  while (!listener) {
    name = std::uniform_int_distribution<std::int32_t>(1, INT32_MAX)(random);
    listener = ipc::listen_at(name);
  }
  ensure_keeper();
}

Store::Store(std::int32_t ledger_name, ipc::Descriptor file)
    : name(ledger_name), ledger(std::move(file)) {
  ledger.join(ledger.reserve_membership());
}

void Store::ensure_keeper() {
  reap_adopted_keepers();
  if (ledger.has_keeper()) return;
  // The name is taken while the owner lives, and then the owner sees to it.
  if (!listener) listener = ipc::listen_at(name);
  if (!listener) return;
  ipc::start_keeper(ledger.file(), listener);
  for (const auto& [segment, mapping] : segments) {
    if (mapping->sent) deposit(*mapping);
  }
}

void Store::deposit(const Mapping& mapping) const {
  const ipc::Descriptor memory(mapping.driver->make_descriptor(mapping.handle));
  ipc::call_keeper(name, ipc::Verb::deposit, mapping.segment, memory.get());
}

SharingState& sharing_state() {
  static auto* const state = new SharingState;
  return *state;
}

Freed::~Freed() {
  for (const Item& item : items) item.pool->free(item.block);
}

SharedBlock& SharingState::new_block(Store& store, ipc::Entry entry, DeviceState& device) {
  SharedOwner& owner = owners.try_emplace(&device, device).first->second;
  std::vector<SharedBlock*>& records = owner.spare_records;
  if (records.empty()) records.emplace_back(new SharedBlock)->owner = &owner;
  SharedBlock& block = *records.back();
  store.blocks[entry] = &block;
  records.pop_back();
  block.raw_stream = nullptr;
  block.store = &store;
  block.entry = entry;
  block.backing = nullptr;
  block.listed = false;
  block.history.clear();
  return block;
}

bool SharingState::try_finish(SharedBlock& block, Freed& freed) {
  Store& store = *block.store;
  if (block.backing != nullptr) {
    // Only this process reuses the memory, so its pool can order that after the last uses.
    if (!store.ledger.retire(block.entry)) return false;
    const Clock pending = block.history.pending();
    block.backing->history.reset(pending);
    DeviceState& device = device_of(block);
    freed.items.push_back({pools.at(&device), block.backing});
    // An accelerator's other pool needs the same memory, and knows nothing of this one's blocks.
    if (!pending.empty() && !device.device().is_host()) when_complete(pending, block.bytes);
  } else {
    if (!std::ranges::all_of(block.history.pending(), &Point::poll)) return false;
    store.ledger.drop(block.entry);
  }
  store.blocks.erase(block.entry);
  block.mapping->idle_sweeps = 0;
  block.mapping = nullptr;
  block.generation.fetch_add(1, std::memory_order_release);
  static_cast<SharedOwner*>(block.owner)->spare_records.push_back(&block);
  return true;
}

void SharingState::finish_received(SharedBlock& block) {
  const Clock pending = block.history.pending();
  Freed none;
  block.listed = !try_finish(block, none);
  if (!block.listed) return;
  // The memory is the sender's, so it counts against no bound here.
  when_complete(pending, 0, [this, &block] {
    const Unlocked unlocked;
    const std::lock_guard lock(mutex);
    block.listed = false;
    if (block.references == 0) finish_received(block);  // Unless it has been received again.
  });
}

void SharingState::finish_held_by_others(std::size_t patience, Freed& freed) {
  for (std::size_t left = held_by_others.size(); left != 0 && patience != 0; --left) {
    SharedBlock* block = held_by_others.front();
    held_by_others.pop_front();
    if (block->references != 0) {  // It has been received again.
      block->listed = false;
    } else if (!try_finish(*block, freed)) {
      held_by_others.push_back(block);
      --patience;
    }
  }
}

}  // namespace devhal::detail
