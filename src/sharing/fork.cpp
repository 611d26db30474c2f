// A child gets a seat of its own in each ledger whose blocks it inherits. Where that cannot be had,
// it is a *guest*: the parent holds the blocks for it, and it keeps the parent's seat from being
// cleared, as it has inherited the lock.

#include "sharing/fork.h"

#include <sys/shm.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "base/lifecycle.h"
#include "base/sanitizer.h"
#include "devhal/buffer.h"
#include "runtime/fork.h"
#include "sharing/holdings.h"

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

struct Guest {
  Lineage lineage;
  std::vector<Allocation*> blocks;  ///< With one reference each.
};

// Under the holdings' mutex.
std::list<Guest>* guests = nullptr;
Guest* arriving = nullptr;  ///< During a fork.

bool is_inherited(const SharedBlock& block) {
  return block.references != 0 && block.mapping->driver == nullptr;
}

void restock(Store& store) noexcept {
  try {
    if (!store.spare_file) store.spare_file = store.ledger.file().reopen();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next fork tries again.
  }
}

void seat_child(Store& store) {
  for (const auto& [entry, block] : store.blocks) {
    if (!is_inherited(*block)) continue;
    if (!store.childs_seat) {
      restock(store);
      store.childs_seat = store.ledger.reserve_seat(std::move(store.spare_file));
    }
    store.ledger.hold(entry, store.childs_seat->number);
  }
}

void host_child(Store& store) {
  if (guests == nullptr) guests = new std::list<Guest>;
  if (arriving == nullptr) arriving = &guests->emplace_back();
  for (const auto& [entry, block] : store.blocks) {
    if (!is_inherited(*block)) continue;
    ++block->references;
    arriving->blocks.push_back(block);
  }
}

/// Leaves in the store only the blocks that the child holds.
void inherit(Store& store, bool seated) {
  if (seated) store.ledger.sit(std::move(*std::exchange(store.childs_seat, std::nullopt)));
  store.listener = {};
  if (seated) restock(store);
  std::erase_if(store.blocks, [&](const auto& entry) {
    SharedBlock& block = *entry.second;
    const bool inherited = is_inherited(block);
    block.backing = nullptr;
    block.listed = false;
    if (!inherited || !seated) block.store = nullptr;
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
  Holdings& state = holdings();
  state.mutex.lock();
  for (const auto& [name, store] : state.stores) {
    try {
      seat_child(*store);
    } catch (const std::exception&) {
      store->childs_seat.reset();
      host_child(*store);
    }
  }
}

void unlock_in_parent() noexcept {
  Holdings& state = holdings();
  if (arriving != nullptr) std::exchange(arriving, nullptr)->lineage.leave();
  for (const auto& [name, store] : state.stores) {
    store->childs_seat.reset();
    restock(*store);
  }
  state.mutex.unlock();
}

/// The child owns nothing: it keeps what it inherited as if it had received it.
void unlock_in_child() noexcept {
  Holdings& state = holdings();
  state.own = nullptr;
  state.own_segments.clear();
  state.pools.clear();
  state.lent.clear();
  state.heir = 0;
  if (guests != nullptr) guests->clear();  // The child keeps their references until it ends.
  arriving = nullptr;
  for (auto next = state.stores.begin(); next != state.stores.end();) {
    std::unique_ptr<Store>& store = next->second;
    const bool seated = store->childs_seat.has_value();
    inherit(*store, seated);
    if (!seated && !store->blocks.empty()) state.hosts.push_back(std::move(store));
    next = seated ? std::next(next) : state.stores.erase(next);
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
    for (const auto& [name, store] : holdings().stores) poison(*store);
    for (const auto& store : holdings().hosts) poison(*store);
  }
} shared_memory;

}  // namespace

void release_guests() {
  std::vector<BlockRef> released;  // Dropped after the lock.
  const std::lock_guard lock(holdings().mutex);
  if (guests == nullptr) return;
  guests->remove_if([&](const Guest& guest) {
    if (!guest.lineage.ended()) return false;
    for (Allocation* block : guest.blocks) released.emplace_back(block);
    return true;
  });
}

}  // namespace devhal::detail
