#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "core/point.h"
#include "pool/listener.h"

namespace devhal::detail {

/// What the hook `reclaim` remembers between its calls for one request.
struct Shortage {
  std::size_t rounds = 0;
  std::size_t most_rounds = 0;
  std::uint64_t progress = 0;
  bool collected = false;
};

/// What a pool needs from the layers above. Each may be empty. Apart from `changed`, none is called
/// under a lock that `Pool::free` takes.
struct PoolHooks {
  /// The last step before out-of-memory: frees, or waits for, memory that is held elsewhere.
  /// Returns whether the pool should try again.
  std::function<bool(Shortage&)> reclaim = {};
  /// Runs a step that may stall (a driver call, a contended mutex) with the front end's own lock,
  /// such as Python's, released.
  std::function<void(const std::function<void()>&)> run_blocking = {};
  /// Held while the pool grows or releases: `mxnet::Storage::GetMutex`.
  std::mutex* growth_mutex = nullptr;
  /// Blocks until one of the points is complete, as `Timeline::await` does for one. Without it the
  /// pool awaits the first.
  std::function<void(const Clock&)> await_any = {};
  /// Whether the calling thread may wait for queued work.
  std::function<bool()> may_wait = {};
  /// The bytes that only queued work holds, apart from the pools' pending blocks.
  std::size_t (*backlog)() = nullptr;
  /// Called while `observed(Topic::pools)`.
  PoolListener changed = {};
  /// May add to the message of an out-of-memory error.
  std::function<void(std::size_t bytes, std::string& message)> ran_out = {};
  /// Whether the driver may wait for the device when it takes memory back. Only then does `free`
  /// use `run_blocking`.
  bool release_may_stall = false;
};

}  // namespace devhal::detail
