// A thread that lives while the process has shared memory. It does what no call of the user's may
// come to do: drops blocks whose queued uses have completed, cleans up after other processes,
// gives up on handles that nobody receives, and replaces a keeper that was killed.

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/last_error.h"
#include "devhal/detail/sharing.h"
#include "sharing/fork.h"
#include "sharing/holdings.h"
#include "sharing/ipc/keeper.h"

namespace devhal::detail {
namespace {

using namespace std::chrono_literals;

/// Unused memory is given up after this many sweeps.
constexpr int kIdleSweeps = 4;
/// How long handles outlive a normal exit, while the heir lives and none is received.
constexpr auto kLongGrace = 60s;

// Under the holdings' mutex.
bool running = false;
bool exiting = false;
int parent = getppid();
std::atomic<std::uint32_t> calls{0};

/// Returns whether the store is still needed.
bool sweep_store(Store& store, bool own, std::vector<std::shared_ptr<Mapping>>& unused) {
  ipc::Ledger& ledger = store.ledger;
  // Counted in sweeps, so that time in which this process is stopped costs its handles nothing.
  ledger.expire_flights(ipc::kSweepPeriod, store.handle_lifetime);
  const bool kept = ledger.has_keeper();
  if (own || !kept) ledger.sweep_seats();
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
    if (store.segments.empty() && !ledger.has_flights()) return false;
  }
  if (!kept) store.ensure_keeper();
  return true;
}

void sweep(Holdings& state) {
  release_guests();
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
    state.finish_some(state.lent, SIZE_MAX, freed);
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
  pthread_setname_np(pthread_self(), "devhal-shared");
  const QuietErrors quiet;
  Holdings& state = holdings();
  auto next_sweep = std::chrono::steady_clock::now() + ipc::kSweepPeriod;
  for (std::chrono::nanoseconds nap{};;) {
    std::unique_lock lock(state.mutex);
    const std::uint32_t seen = calls;
    running =
        !exiting && (!state.own_segments.empty() || state.stores.size() > (state.own ? 1 : 0));
    if (!running) return;
    Freed none;
    state.finish_some(state.draining, SIZE_MAX, none);
    const bool draining = !state.draining.empty();
    lock.unlock();
    if (std::chrono::steady_clock::now() >= next_sweep) {
      next_sweep = std::chrono::steady_clock::now() + ipc::kSweepPeriod;
      try {
        sweep(state);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next may succeed.
      }
    }
    nap = draining ? std::clamp<std::chrono::nanoseconds>(nap + nap / 4, 200us, 20ms) : 0ns;
    futex_wait(calls, seen, draining ? nap : ipc::kSweepPeriod);
    if (calls != seen) nap = 0ns;
  }
}

void at_exit() {
  leave_shared(0);
  const std::lock_guard lock(holdings().mutex);
  exiting = true;
}

}  // namespace

void need_janitor(bool at_once) noexcept {
  if (running) {
    if (!at_once) return;
    ++calls;
    return futex_wake_all(calls);
  }
  static bool registered = false;
  if (!std::exchange(registered, true)) std::atexit(at_exit);
  // The thread inherits this mask, so that signals go to the program's own.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  try {
    std::thread(work).detach();
    running = true;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call tries again.
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void forget_janitor() noexcept {
  running = false;
  parent = getppid();
}

void leave_shared(int heir) noexcept {
  Holdings& state = holdings();
  const std::lock_guard lock(state.mutex);
  if (state.heir == 0) state.heir = heir != 0 ? heir : parent;
  for (const auto& [name, store] : state.stores) store->ledger.leave(state.heir, kLongGrace);
}

}  // namespace devhal::detail
