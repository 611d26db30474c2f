#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "drivers/cpu/chunk_body.h"

namespace devhal::detail::cpu {

class Scheduler;

/// Shares a number of seats among the threads that want to compute, and fills spare seats with
/// workers. Workers start when first needed. Any thread may call.
class ComputePool {
 public:
  explicit ComputePool(int threads);
  /// No team is left, and the pool has not been halted.
  ~ComputePool();

  /// With fewer seats than are taken, the surplus threads leave after their current chunk.
  void set_threads(int threads);
  /// Returns once no chunk is running. From then on, other threads that want a seat sleep.
  void halt() noexcept;
  /// Starts afresh in the child of a fork, where no team or worker has a thread.
  void restart_in_child();
  /// How many teams are waiting for a seat.
  int waiting() const;

 private:
  friend class Team;

  std::unique_ptr<Scheduler> scheduler_;  // All of the pool's state.
};

/// The threads behind one kernel: the caller, and whichever workers are free to help.
class Team {
 public:
  /// The caller alone, outside any pool.
  Team() = default;
  /// Waits for a seat. A lower number is more urgent.
  Team(ComputePool& pool, int priority);
  ~Team() {
    if (scheduler_ != nullptr) leave();
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  /// How many threads are likely to take part. It guides splitting, and must not affect results.
  int width() const { return width_; }

  /// Calls `body(i)` for each i below `chunks`, and returns when all calls have. Between chunks,
  /// each thread gives way to more urgent work.
  template <class Body>
  void run(std::int64_t chunks, const Body& body) {
    if (scheduler_ != nullptr && chunks > 1) return share(chunks, ChunkBody(body));
    for (std::int64_t chunk = 0; chunk < chunks; ++chunk) body(chunk);
  }

 private:
  void share(std::int64_t chunks, ChunkBody body);
  void leave() noexcept;

  Scheduler* scheduler_ = nullptr;
  int priority_ = 0;
  int width_ = 1;
  std::chrono::steady_clock::time_point entered_;
};

}  // namespace devhal::detail::cpu
