#pragma once

#include <atomic>
#include <cstdint>

#include "core/point.h"

namespace devhal::detail {

/// What may keep a stream from going on for as long as someone else likes: a user's function,
/// native work, or a wait for another stream. Whoever issues writes it, and any thread may read.
class Blockers {
 public:
  void note_function(std::uint64_t seq) { function_.store(seq, std::memory_order_relaxed); }
  /// The latest function that has begun.
  std::uint64_t function() const { return function_.load(std::memory_order_relaxed); }

  void note_wait(Point point) {
    awaited_seq_.store(point.seq, std::memory_order_relaxed);
    awaited_.store(point.timeline, std::memory_order_release);
  }
  void end_wait() { awaited_.store(nullptr, std::memory_order_relaxed); }
  /// What the issuer waits for now. Its timeline is null if nothing.
  Point awaited() const {
    Timeline* const timeline = awaited_.load(std::memory_order_acquire);
    return {timeline, awaited_seq_.load(std::memory_order_relaxed)};
  }

  /// For native work that ends at `seq`, or a wait in the driver for some.
  void note_native_work(std::uint64_t seq) { native_.store(seq, std::memory_order_relaxed); }
  std::uint64_t last_native_work() const { return native_.load(std::memory_order_relaxed); }
  bool may_run_native_work(std::uint64_t completed) const {
    return exposed || open_accesses != 0 || completed < last_native_work();
  }

  /// Whether users may queue work that we do not see.
  std::atomic<bool> exposed{false};
  /// The `StreamAccess` blocks that are open on an asynchronous stream.
  std::atomic<int> open_accesses{0};

 private:
  alignas(kCacheLine) std::atomic<std::uint64_t> function_{0};
  std::atomic<Timeline*> awaited_{nullptr};
  std::atomic<std::uint64_t> awaited_seq_{0};
  std::atomic<std::uint64_t> native_{0};
};

}  // namespace devhal::detail
