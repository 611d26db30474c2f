#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/spin.h"
#include "drivers/cpu/bell.h"
#include "drivers/cpu/chunk_body.h"

namespace devhal::detail::cpu {

/// Decides who computes. A thread computes only while it has a seat.
///
/// Seats go to lower priority numbers first and, within a priority, to callers before workers:
/// kernels that each have a thread of their own share no data and wake nobody. A caller may take
/// a free seat ahead of its sleeping equals, since waking them is slow, until one runs out of
/// patience.
class Scheduler {
 public:
  struct Caller {
    int core, priority;
    bool operator==(const Caller&) const = default;
  };

  explicit Scheduler(int seats);
  ~Scheduler();

  void set_seats(int seats);
  void halt() noexcept;
  bool halted_by_this_thread() const;
  int waiting();
  /// For the child, where the lock may be held for ever.
  int seats_at_fork() const { return seats_; }

  /// Waits for a seat. Returns how many threads the caller can expect to have, itself included.
  int enter(int priority);
  /// Runs a loop from the caller's seat.
  void run(int priority, std::int64_t chunks, ChunkBody body);
  void leave(std::chrono::nanoseconds stayed) noexcept;

 private:
  /// Orders the claims on seats, lowest first.
  using Rank = std::int64_t;
  struct Waiter;
  struct Job;
  struct Worker;
  class Section;

  static Rank caller_rank(int priority) { return Rank{priority} * 2; }
  static Rank worker_rank(int priority) { return caller_rank(priority) + 1; }

  // These need the lock.
  std::int64_t claims_before(Rank rank, const Waiter* self) const;
  bool has_room(Rank rank, const Waiter* self = nullptr) const;
  Job* job_to_help() const;
  void offer_seats(Section& section, bool rouse);

  void wait_for_seat(Section& section, Waiter& waiter);
  bool outranked(Rank rank) const { return best_claim_.load(std::memory_order_relaxed) < rank; }
  void start_worker() noexcept;
  void work(Worker& worker);

  SpinLock lock_;
  int seats_;
  int taken_ = 0;
  std::vector<Caller> callers_;  // Those with a seat.
  Waiter* waiters_ = nullptr;    // By rank, then by arrival.
  Job* jobs_ = nullptr;          // Likewise.
  Worker* workers_ = nullptr;
  Worker* idle_ = nullptr;  // The latest first, as it may still be spinning.
  int worker_count_ = 0;
  int starting_ = 0;  // Counted, but not in `workers_` yet.
  int called_ = 0;    // Workers that have been started or rung, and have not looked for a job yet.
  bool closing_ = false;

  // Read between chunks, without the lock.
  alignas(kCacheLine) std::atomic<Rank> best_claim_{INT64_MAX};
  std::atomic<std::thread::id> halter_{};
};

}  // namespace devhal::detail::cpu
