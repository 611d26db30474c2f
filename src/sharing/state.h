#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "pool/pool.h"
#include "runtime/settings.h"
#include "sharing/ipc/ledger.h"
#include "stream/device_state.h"

// All that this process holds of shared memory, its own and others'.

namespace devhal::detail {

/// A segment as this process sees it.
struct Mapping {
  Mapping(std::uint64_t place, std::uintptr_t start, std::size_t size, InterProcessMemory* source)
      : segment(place), handle(start), bytes(size), driver(source) {}
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  const std::uint64_t segment;
  std::uintptr_t handle;  ///< 0 leaves the memory alone.
  const std::size_t bytes;
  InterProcessMemory* const driver;  ///< Null for host memory.
  /// Whether a handle into it has been sent. The keeper then needs a descriptor for device memory.
  bool sent = false;
  int idle_sweeps = 0;
};

struct Freed;
struct Store;

/// A shared block. Like a pool's records, it is recycled but never deleted.
struct SharedBlock : Allocation {
  Store* store = nullptr;  ///< Null in a forked child that is no member of the block's ledger.
  ipc::Entry entry = 0;
  std::shared_ptr<Mapping> mapping;
  Allocation* backing = nullptr;  ///< The pool's block, in the owner.
  bool listed = false;            ///< In `held_by_others`, or in the backlog.
};

/// The owner of one device's shared blocks, this process's own and others'.
class SharedOwner final : public DeviceOwner {
 public:
  using DeviceOwner::DeviceOwner;

  void drop(Allocation& block) noexcept override;
  bool shares() const override { return true; }

  std::vector<SharedBlock*> spare_records;
};

/// One owner's shared memory, as this process sees it.
struct Store {
  /// Makes the store that this process owns.
  Store();
  /// Becomes a member of another process's ledger.
  Store(std::int32_t ledger_name, ipc::Descriptor file);

  /// Starts a keeper if there is none, and if this process is the one to do it.
  void ensure_keeper();
  /// Gives the keeper a segment of device memory.
  void deposit(const Mapping& mapping) const;

  const std::chrono::seconds handle_lifetime = handle_lifetime_from_environment();
  std::int32_t name = 0;
  ipc::Ledger ledger;
  /// Held beside the keeper's, so that callers wait for its successor rather than fail.
  ipc::Descriptor listener;
  /// Receivers keep unused ones for a while: the owner reuses its memory, and mapping is slow.
  std::map<std::uint64_t, std::shared_ptr<Mapping>> segments;
  std::unordered_map<ipc::Entry, SharedBlock*> blocks;
  /// For the next child's membership, since a fork has no way to fail for want of a descriptor.
  ipc::Descriptor spare_file = ledger.file().reopen();
  std::optional<ipc::Ledger::Membership> childs_membership;  ///< During a fork.
};

/// One for the process. Under `mutex`, nothing calls a pool, waits for queued work or takes the
/// front end's lock. Drivers are called under it, so that lock is released first once an
/// accelerator is open.
struct SharingState {
  SharedBlock& new_block(Store& store, ipc::Entry entry, DeviceState& device);
  /// Lets go of a block with no references, if others and queued work allow. Its backing, if any,
  /// is added to `freed`.
  bool try_finish(SharedBlock& block, Freed& freed);
  /// Lets go of another process's block, which has no references, once queued work allows.
  void finish_received(SharedBlock& block);
  /// Tries to finish the blocks in `held_by_others`, until `patience` of them have refused.
  void finish_held_by_others(std::size_t patience, Freed& freed);

  std::mutex mutex;
  Store* own = nullptr;
  std::unordered_map<std::uintptr_t, std::shared_ptr<Mapping>> own_segments;  ///< By handle.
  std::map<std::int32_t, std::unique_ptr<Store>> stores;
  /// In a forked child, those whose ledgers it could not join. An ancestor holds their blocks for
  /// it.
  std::vector<std::unique_ptr<Store>> unjoined_stores;
  std::map<DeviceState*, Pool*> pools;

  std::deque<SharedBlock*> held_by_others;  ///< Blocks that this process owns and has dropped.
  std::map<const DeviceState*, SharedOwner> owners;
  int sweeps_since_allocation = 0;
  int awaited_pid = 0;  ///< Not 0 once a normal exit has begun.
};

SharingState& sharing_state();

/// Blocks to give back to their pools when it is destroyed. Declare it before the lock.
struct Freed {
  Freed() = default;
  ~Freed();
  Freed(const Freed&) = delete;
  Freed& operator=(const Freed&) = delete;

  struct Item {
    Pool* pool;
    Allocation* block;
  };
  SmallVector<Item, 8> items;
};

/// Starts the thread of sweeper.cpp, unless it is running. The caller holds the mutex.
void need_sweeper() noexcept;

/// The pool for a device's shared blocks. The caller does not hold the mutex.
Pool& shared_pool(DeviceState& device);
/// Throws ValueError if the device's driver cannot share memory.
InterProcessMemory& require_inter_process(DeviceState& device);

}  // namespace devhal::detail
