// A thread that lives while the process has shared memory. It does what no call of the user's may
// come to do: cleans up after other processes, gives up on handles that nobody receives, and
// replaces a keeper that was killed.

#include <unistd.h>

#include <thread>

#include "base/last_error.h"
#include "base/lifecycle.h"
#include "base/thread.h"
#include "devhal/detail/frontend.h"
#include "sharing/fork.h"
#include "sharing/ipc/keeper.h"
#include "sharing/state.h"

namespace devhal::detail {
namespace {

using namespace std::chrono_literals;

/// Unused memory is given up after this many sweeps.
constexpr int kIdleSweeps = 4;
/// How long handles outlive a normal exit, while the awaited process lives and none is received.
constexpr auto kLongGrace = 60s;

// Under `SharingState::mutex`.
bool running = false;
bool exiting = false;
int parent = getppid();

/// Returns whether the store is still needed.
bool sweep_store(Store& store, bool own, std::vector<std::shared_ptr<Mapping>>& unused) {
  ipc::Ledger& ledger = store.ledger;
  // Counted in sweeps, so that time in which this process is stopped costs its handles nothing.
  ledger.expire_handles(ipc::kSweepPeriod, store.handle_lifetime);
  const bool kept = ledger.has_keeper();
  if (own || !kept) ledger.sweep_members();
  if (!kept) ledger.sweep_blocks();
  if (!own) {
    const bool finished = ledger.orphaned();
    std::erase_if(store.segments, [&](const auto& segment) {
      const std::shared_ptr<Mapping>& mapping = segment.second;
      if (mapping.use_count() > 1 || (++mapping->idle_sweeps < kIdleSweeps && !finished)) {
        return false;
      }
      unused.push_back(mapping);
      return true;
    });
    if (store.segments.empty() && !ledger.has_handles_in_flight()) return false;
  }
  if (!kept) store.ensure_keeper();
  return true;
}

void sweep(SharingState& state) {
  release_for_ended_children();
  std::vector<Pool*> idle_pools;
  {
    std::vector<std::shared_ptr<Mapping>> unused;
    Freed freed;
    const std::lock_guard lock(state.mutex);
    std::erase_if(state.stores, [&](const auto& entry) {
      try {
        return !sweep_store(*entry.second, entry.second.get() == state.own, unused);
      } catch (const std::exception&) {
        return false;
      }
    });
    state.finish_held_by_others(SIZE_MAX, freed);
    if (state.sweeps_since_allocation < kIdleSweeps) {
      ++state.sweeps_since_allocation;
    } else {
      for (const auto& [device, pool] : state.pools) idle_pools.push_back(pool);
    }
  }
  for (Pool* pool : idle_pools) {
    if (pool->stats().idle != 0) pool->empty_cache();
  }
}

void work() {
  const QuietErrors quiet;
  SharingState& state = sharing_state();
  for (;;) {
    std::this_thread::sleep_for(ipc::kSweepPeriod);
    {
      const std::lock_guard lock(state.mutex);
      running =
          !exiting && (!state.own_segments.empty() || state.stores.size() > (state.own ? 1 : 0));
      if (!running) return;
    }
    try {
      sweep(state);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next may succeed.
    }
  }
}

struct Sweeper final : Participant {
  Sweeper() noexcept : Participant(LockRank::sharing) {}

  void restart_in_child() noexcept override {
    running = false;
    parent = getppid();
  }
  void at_exit() noexcept override {
    leave_shared(0);
    const std::lock_guard lock(sharing_state().mutex);
    exiting = true;
  }
} sweeper;

}  // namespace

void need_sweeper() noexcept {
  if (!running) running = start_background_thread("devhal-shared", work);
}

void leave_shared(int awaited_pid) noexcept {
  SharingState& state = sharing_state();
  const std::lock_guard lock(state.mutex);
  if (state.awaited_pid == 0) state.awaited_pid = awaited_pid != 0 ? awaited_pid : parent;
  for (const auto& [name, store] : state.stores) store->ledger.leave(state.awaited_pid, kLongGrace);
}

}  // namespace devhal::detail
