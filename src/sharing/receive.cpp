// Turning a handle into a block.

#include "base/text.h"
#include "runtime/fork.h"
#include "sharing/ipc/channel.h"
#include "sharing/sharing.h"
#include "sharing/state.h"
#include "stream/device_state.h"
#include "stream/poison.h"
#include "stream/wait.h"

namespace devhal::detail {
namespace {

class Receiver {
 public:
  Receiver(const BlockName& block_name, std::size_t bytes, DeviceState& device)
      : block_name_(block_name), bytes_(bytes), device_(device) {}

  /// Null if it had to let go of the lock to fetch something, and must start again.
  SharedBlock* attempt(std::unique_lock<std::mutex>& lock) {
    const auto found = state_.stores.find(block_name_.ledger);
    if (found == state_.stores.end() && !file_) {
      unlocked(lock, [this] { file_ = fetch(ipc::kLedgerKey); });
      return nullptr;
    }
    Store& store = found != state_.stores.end() ? *found->second : join();
    const ipc::Entry entry = store.ledger.entry_of(block_name_.id);
    const auto known = store.blocks.find(entry);
    SharedBlock* block = known == store.blocks.end() ? nullptr : known->second;
    const bool held = block != nullptr && (block->references != 0 || block->backing == nullptr);
    const ipc::Extent* place = store.ledger.hold(entry);
    if (place == nullptr) refuse("names nothing that is still shared");

    const ipc::Extent extent = *place;
    try {
      check(extent);
      if (const std::shared_ptr<Mapping> mapping = map(store, extent)) {
        const bool in_flight = block_name_.receipt
                                   ? store.ledger.receive_once(entry, *block_name_.receipt)
                                   : store.ledger.receive(entry, std::nullopt);
        if (!in_flight) refuse("is not in flight");
        return block != nullptr ? block : &adopt(store, entry, extent, mapping);
      }
    } catch (...) {
      if (!held) store.ledger.drop(entry);
      throw;
    }
    store.ledger.drop(entry);
    unlocked(lock, [&] { import(extent); });
    return nullptr;
  }

 private:
  template <class Step>
  static void unlocked(std::unique_lock<std::mutex>& lock, Step step) {
    lock.unlock();
    {
      const Unlocked front_end;
      step();
    }
    lock.lock();
  }

  std::string name() const {
    return concat("the shared memory handle (", block_name_.ledger, ", ", block_name_.id, ") ");
  }

  [[noreturn]] void refuse(const char* reason) const {
    throw ValueError(concat(name(), reason, ": it has been received already, has expired after ",
                            "its sender ended, has waited longer than its sender's ",
                            "DEVHAL_HANDLE_LIFETIME, or was never sent; send the memory again"));
  }

  ipc::Descriptor fetch(std::uint64_t key) const {
    ipc::Descriptor descriptor = ipc::call_keeper(block_name_.ledger, ipc::Verb::fetch, key);
    if (!descriptor) refuse("names nothing on this machine");
    return descriptor;
  }

  Store& join() {
    auto store = std::make_unique<Store>(block_name_.ledger, std::move(file_));
    need_sweeper();
    return *(state_.stores[block_name_.ledger] = std::move(store));
  }

  void check(const ipc::Extent& extent) const {
    const Device device = device_.device();
    if (extent.device_type != (device.is_host() ? 0 : static_cast<std::uint64_t>(device.type()))) {
      throw ValueError(concat(name(), "is not for memory on ", device.str()));
    }
    if (extent.bytes != bytes_) {
      throw ValueError(concat(name(), "is for ", extent.bytes, " bytes, not ", bytes_));
    }
  }

  /// Null for device memory that has not been imported yet.
  std::shared_ptr<Mapping> map(Store& store, const ipc::Extent& extent) {
    const auto known = store.segments.find(extent.segment);
    if (known != store.segments.end()) return known->second;
    if (extent.device_type != 0) {
      return imported_ ? store.segments[extent.segment] = imported_ : nullptr;
    }
    void* address = store.ledger.file().map(extent.segment, extent.segment_bytes);
    return store.segments[extent.segment] =
               std::make_shared<Mapping>(extent.segment, reinterpret_cast<std::uintptr_t>(address),
                                         extent.segment_bytes, nullptr);
  }

  void import(const ipc::Extent& extent) {
    InterProcessMemory& driver = require_inter_process(device_);
    const ipc::Descriptor memory = fetch(extent.segment);
    const std::uintptr_t handle =
        device_.with_room([&] { return driver.import(memory.get(), extent.segment_bytes); });
    imported_ = std::make_shared<Mapping>(extent.segment, handle, extent.segment_bytes, &driver);
  }

  SharedBlock& adopt(Store& store, ipc::Entry entry, const ipc::Extent& extent,
                     const std::shared_ptr<Mapping>& mapping) {
    SharedBlock& block = state_.new_block(store, entry, device_);
    block.address = {mapping->handle, extent.offset};
    block.bytes = extent.bytes;
    block.mapping = mapping;
    return block;
  }

  SharingState& state_ = sharing_state();
  const BlockName& block_name_;
  const std::size_t bytes_;
  DeviceState& device_;
  ipc::Descriptor file_;
  std::shared_ptr<Mapping> imported_;
};

}  // namespace

BlockRef receive_shared(const BlockName& block_name, std::size_t bytes, DeviceState& device,
                        Timeline* raw_stream) {
  if (block_name.ledger < 0 || block_name.id < 0) {
    throw ValueError(concat("(", block_name.ledger, ", ", block_name.id,
                            ") is no shared memory handle: ", "both numbers must be the sender's"));
  }
  return device.checked([&] {
    const Unlocked unlocked(!device.device().is_host());
    Receiver receiver(block_name, bytes, device);
    std::unique_lock lock(sharing_state().mutex);
    SharedBlock* block = nullptr;
    while (block == nullptr) block = receiver.attempt(lock);
    ++block->references;
    if (raw_stream != nullptr) block->raw_stream = raw_stream;
    lock.unlock();
    BlockRef received(block);
    // Writes that were pending at a fork went on in the parent, and sending waited for them.
    if (any_poison()) {
      cure_poison({block, block->generation, block_name.sent, Access::write}, unfinished_at_fork());
    }
    return received;
  });
}

}  // namespace devhal::detail
