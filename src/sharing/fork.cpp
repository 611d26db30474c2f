// A forked child becomes a member of each ledger whose blocks it inherits. If that fails, the
// parent holds the blocks on the child's behalf. The child has inherited the parent's lock on the
// file, so the parent's counts are not cleared while either process lives.

#include "sharing/fork.h"

#include <sys/shm.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "base/lifecycle.h"
#include "base/sanitizer.h"
#include "devhal/buffer.h"
#include "runtime/fork.h"
#include "sharing/state.h"

namespace devhal::detail {
namespace {

/// Tells, without a descriptor, when a child and all its descendants have ended or called exec: the
/// kernel removes an empty System V segment once none of them has it attached.
class Lineage {
 public:
  /// Just before the fork.
  Lineage() : id_(shmget(IPC_PRIVATE, 1, 0600)), page_(shmat(id_, nullptr, SHM_RDONLY)) {
    shmctl(id_, IPC_RMID, nullptr);
  }
  /// In the parent, after it.
  void leave() const { shmdt(page_); }
  /// Never, where the system gave no segment.
  bool ended() const {
    shmid_ds status{};
    return reinterpret_cast<std::intptr_t>(page_) != -1 && shmctl(id_, IPC_STAT, &status) != 0 &&
           (errno == EINVAL || errno == EIDRM);
  }

 private:
  int id_;
  void* page_;
};

/// A child that could not become a member, and the blocks that its parent holds for it.
struct DependentChild {
  Lineage lineage;
  std::vector<Allocation*> blocks;  ///< With one reference each.
};

// Under `SharingState::mutex`.
std::list<DependentChild>* dependents = nullptr;
DependentChild* arriving = nullptr;  ///< During a fork.

bool is_inherited(const SharedBlock& block) {
  return block.references != 0 && block.mapping->driver == nullptr;
}

void restock(Store& store) noexcept {
  try {
    if (!store.spare_file) store.spare_file = store.ledger.file().reopen();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next fork tries again.
  }
}

void enrol_child(Store& store) {
  for (const auto& [entry, block] : store.blocks) {
    if (!is_inherited(*block)) continue;
    if (!store.childs_membership) {
      restock(store);
      store.childs_membership = store.ledger.reserve_membership(std::move(store.spare_file));
    }
    store.ledger.hold(entry, store.childs_membership->number);
  }
}

void hold_for_child(Store& store) {
  if (dependents == nullptr) dependents = new std::list<DependentChild>;
  if (arriving == nullptr) arriving = &dependents->emplace_back();
  for (const auto& [entry, block] : store.blocks) {
    if (!is_inherited(*block)) continue;
    ++block->references;
    arriving->blocks.push_back(block);
  }
}

/// Leaves in the store only the blocks that the child holds.
void inherit(Store& store, bool joined) {
  if (joined) store.ledger.join(std::move(*std::exchange(store.childs_membership, std::nullopt)));
  store.listener = {};
  if (joined) restock(store);
  std::erase_if(store.blocks, [&](const auto& entry) {
    SharedBlock& block = *entry.second;
    const bool inherited = is_inherited(block);
    block.backing = nullptr;
    block.listed = false;
    if (!inherited || !joined) block.store = nullptr;
    if (!inherited) block.mapping = nullptr;
    return !inherited;
  });
  std::erase_if(store.segments, [](const auto& entry) {
    Mapping& mapping = *entry.second;
    if (mapping.driver != nullptr) mapping.handle = 0;
    if (under_address_sanitizer() && mapping.handle != 0)
      allow_access(mapping.handle, mapping.bytes);
    return entry.second.use_count() == 1;
  });
}

/// Makes the child a holder of every live host block, before the parent can drop one.
void lock_for_fork() noexcept {
  SharingState& state = sharing_state();
  state.mutex.lock();
  for (const auto& [name, store] : state.stores) {
    try {
      enrol_child(*store);
    } catch (const std::exception&) {
      store->childs_membership.reset();
      hold_for_child(*store);
    }
  }
}

void unlock_in_parent() noexcept {
  SharingState& state = sharing_state();
  if (arriving != nullptr) std::exchange(arriving, nullptr)->lineage.leave();
  for (const auto& [name, store] : state.stores) {
    store->childs_membership.reset();
    restock(*store);
  }
  state.mutex.unlock();
}

/// The child owns nothing: it keeps what it inherited as if it had received it.
void unlock_in_child() noexcept {
  SharingState& state = sharing_state();
  state.own = nullptr;
  state.own_segments.clear();
  state.pools.clear();
  state.held_by_others.clear();
  state.awaited_pid = 0;
  if (dependents != nullptr)
    dependents->clear();  // The child keeps their references until it ends.
  arriving = nullptr;
  for (auto next = state.stores.begin(); next != state.stores.end();) {
    std::unique_ptr<Store>& store = next->second;
    const bool joined = store->childs_membership.has_value();
    inherit(*store, joined);
    if (!joined && !store->blocks.empty()) state.unjoined_stores.push_back(std::move(store));
    next = joined ? std::next(next) : state.stores.erase(next);
  }
  state.mutex.unlock();
}

struct SharedMemory final : Participant {
  SharedMemory() noexcept : Participant(LockRank::sharing) {}

  void before_fork() noexcept override { lock_for_fork(); }
  void after_fork(bool in_child) noexcept override {
    in_child ? unlock_in_child() : unlock_in_parent();
  }
  void restart_in_child() noexcept override {
    const auto poison = [](const Store& store) {
      for (const auto& [entry, block] : store.blocks) poison_unfinished_writes(*block);
    };
    for (const auto& [name, store] : sharing_state().stores) poison(*store);
    for (const auto& store : sharing_state().unjoined_stores) poison(*store);
  }
} shared_memory;

}  // namespace

void release_for_ended_children() {
  std::vector<BlockRef> released;  // Dropped after the lock.
  const std::lock_guard lock(sharing_state().mutex);
  if (dependents == nullptr) return;
  dependents->remove_if([&](const DependentChild& child) {
    if (!child.lineage.ended()) return false;
    for (Allocation* block : child.blocks) released.emplace_back(block);
    return true;
  });
}

}  // namespace devhal::detail
