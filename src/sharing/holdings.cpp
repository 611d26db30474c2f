#include "sharing/holdings.h"

#include <sys/mman.h>

#include <algorithm>
#include <climits>
#include <random>

#include "sharing/ipc/channel.h"
#include "sharing/ipc/keeper.h"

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
  ledger.sit(ledger.reserve_seat());
}

void Store::ensure_keeper() {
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

Holdings& holdings() {
  static auto* const state = new Holdings;
  return *state;
}

Freed::~Freed() {
  for (const Item& item : items) item.pool->free(item.block);
}

SharedBlock& Holdings::new_block(Store& store, ipc::Entry entry, DeviceState& device) {
  std::vector<SharedBlock*>& records = spare[&device];
  if (records.empty()) records.emplace_back(new SharedBlock)->device = &device;
  SharedBlock& block = *records.back();
  store.blocks[entry] = &block;
  records.pop_back();
  block.shared = true;
  block.raw_stream = nullptr;
  block.store = &store;
  block.entry = entry;
  block.backing = nullptr;
  block.listed = false;
  block.history.clear();
  return block;
}

bool Holdings::try_finish(SharedBlock& block, Freed& freed) {
  Store& store = *block.store;
  if (block.backing != nullptr) {
    // Only this process reuses the memory, so its pool can order that after the last uses.
    if (!store.ledger.retire(block.entry)) return false;
    block.backing->history.reset(block.history.pending());
    freed.items.push_back({pools.at(block.device), block.backing});
  } else {
    if (!std::ranges::all_of(block.history.pending(), &Point::poll)) return false;
    store.ledger.drop(block.entry);
  }
  store.blocks.erase(block.entry);
  block.mapping->idle_sweeps = 0;
  block.mapping = nullptr;
  block.generation.fetch_add(1, std::memory_order_release);
  spare[block.device].push_back(&block);
  return true;
}

void Holdings::finish_some(std::deque<SharedBlock*>& list, std::size_t patience, Freed& freed) {
  for (std::size_t left = list.size(); left != 0 && patience != 0; --left) {
    SharedBlock* block = list.front();
    list.pop_front();
    if (block->references != 0) {  // It has been received again.
      block->listed = false;
    } else if (!try_finish(*block, freed)) {
      list.push_back(block);
      --patience;
    }
  }
}

}  // namespace devhal::detail
