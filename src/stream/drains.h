#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>

namespace devhal::detail {

/// Waits for work that was queued on a native stream which may since have been destroyed.
///
/// Only a drain, a wait for the whole device, can cover such work. A drain holds up its waiters
/// behind unrelated work and ruins any graph capture, so none starts until someone demands it.
/// Drains are numbered from 1, and run on a thread that lives while they are in demand.
class Drains {
 public:
  enum class Outcome : std::uint8_t { drained, refused, failed };

  explicit Drains(std::function<Outcome()> drain) : drain_(std::move(drain)) {}

  /// The first drain that will cover all work given to the device so far.
  std::uint64_t next() const { return begun_.load() + 1; }
  bool finished(std::uint64_t drain) const { return finished_.load() >= drain; }
  /// Has a drain from `next` run soon. Never blocks.
  void demand(std::uint64_t drain) noexcept;
  /// Counts the attempts that a graph capture has refused. They go on until the capture ends.
  std::uint64_t refusals() const { return refusals_.load(); }

 private:
  void work();

  const std::function<Outcome()> drain_;
  std::atomic<std::uint64_t> begun_{0};
  std::atomic<std::uint64_t> finished_{0};
  std::atomic<std::uint64_t> refusals_{0};

  std::mutex mutex_;
  std::uint64_t demanded_ = 0;
  bool has_thread_ = false;
};

}  // namespace devhal::detail
