// The memory behind this process's own shared blocks.

#include "base/text.h"
#include "runtime/registry.h"
#include "sharing/ipc/channel.h"
#include "sharing/sharing.h"
#include "sharing/state.h"
#include "stream/device_state.h"

namespace devhal::detail {
namespace {

/// The caller holds the mutex.
Store& own_store(SharingState& state) {
  if (state.own == nullptr) {
    auto store = std::make_unique<Store>();
    const std::int32_t name = store->name;
    state.own = (state.stores[name] = std::move(store)).get();
  }
  return *state.own;
}

/// Segments of the ledger's own file or, given a driver, of a device's memory.
class SharedSegments final : public MemorySource {
 public:
  SharedSegments(MemorySource& plain, InterProcessMemory* driver)
      : plain_(plain), driver_(driver) {}

  Traits traits() const override { return plain_.traits(); }
  MemoryInfo info() override { return plain_.info(); }

  std::uintptr_t allocate(std::size_t bytes) override {
    // The kernel would kill a process rather than refuse.
    if (driver_ == nullptr && bytes > info().free) return 0;
    if (const std::size_t page = traits().page_size; driver_ != nullptr) {
      bytes = (bytes + page - 1) / page * page;
    }
    SharingState& state = sharing_state();
    std::unique_lock lock(state.mutex);
    Store& store = own_store(state);
    const auto mapping =
        std::make_shared<Mapping>(store.ledger.reserve_segment(bytes), 0, bytes, driver_);
    lock.unlock();
    if (driver_ != nullptr) {
      mapping->handle = driver_->allocate(bytes);
      if (mapping->handle == 0) return 0;
    } else {
      const ipc::Descriptor& file = store.ledger.file();
      mapping->handle = reinterpret_cast<std::uintptr_t>(file.map(mapping->segment, bytes));
      if (!file.commit(mapping->segment, bytes)) return 0;
    }
    lock.lock();
    state.own_segments[mapping->handle] = store.segments[mapping->segment] = mapping;
    need_sweeper();
    return mapping->handle;
  }

  void release(std::uintptr_t handle, std::size_t /*bytes*/) noexcept override {
    SharingState& state = sharing_state();
    std::unique_lock lock(state.mutex);
    const std::shared_ptr<Mapping> mapping = std::move(state.own_segments.extract(handle).mapped());
    Store& store = *state.own;
    store.segments.erase(mapping->segment);
    const bool deposited = mapping->sent && store.ledger.has_keeper();
    lock.unlock();
    store.ledger.file().discard(mapping->segment, mapping->bytes);
    try {
      if (deposited) ipc::call_keeper(store.name, ipc::Verb::withdraw, mapping->segment);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it goes with the owner.
    }
  }

 private:
  MemorySource& plain_;
  InterProcessMemory* const driver_;
};

}  // namespace

MemorySource& shared_host_memory() {
  static auto* const source = new SharedSegments(open_device(Device()).memory(), nullptr);
  return *source;
}

InterProcessMemory& require_inter_process(DeviceState& device) {
  InterProcessMemory* driver = device.memory().inter_process();
  if (driver == nullptr) {
    throw ValueError(concat("memory on ", device.device().str(), " cannot be shared with other ",
                            "processes; copy it to cpu_shared()"));
  }
  return *driver;
}

Pool& shared_pool(DeviceState& device) {
  SharingState& state = sharing_state();
  std::unique_lock lock(state.mutex);
  if (const auto known = state.pools.find(&device); known != state.pools.end()) {
    return *known->second;
  }
  if (device.device().is_host()) return *(state.pools[&device] = &device.pool());
  lock.unlock();
  const Unlocked unlocked;
  auto source = std::make_unique<SharedSegments>(device.memory(), &require_inter_process(device));
  auto pool = std::make_unique<Pool>(concat("the shared memory of ", device.device().str()),
                                     *source, PoolSettings{}, device.pool_hooks());
  const std::lock_guard again(state.mutex);
  const auto [entry, added] = state.pools.emplace(&device, pool.get());
  if (added) {
    std::ignore = source.release();  // As lasting as a device.
    device.add_pool(*pool.release());
  }
  return *entry->second;
}

}  // namespace devhal::detail
