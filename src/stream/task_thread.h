#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "stream/issuer.h"
#include "stream/task_ring.h"

namespace devhal::detail {

/// The work that a stream holds back, and the thread that issues it, which starts at the first
/// need. With an asynchronous driver, work is held back only behind a host function, a blocking
/// copy or a wait that the driver cannot make. The caller holds the stream's lock.
class TaskThread {
 public:
  /// The thread calls `ended`, with no lock held, once its last work is complete.
  TaskThread(Issuer& issuer, SpinLock& stream_lock, std::function<void()> ended)
      : issuer_(issuer), stream_lock_(stream_lock), ended_(std::move(ended)) {}

  bool running() const { return ring_ != nullptr; }
  /// Throws DeviceError if there is no thread to be had.
  void start();
  /// Has the thread end when it has no more work.
  void finish();
  /// Drops the tasks without destroying them, which would run the users' code, perhaps on
  /// half-changed objects.
  void restart_in_child();

  // Each builds a task in its slot, for `announce` to hand over.
  void add_waits(Clock&& waits, WaitFor purpose, std::uint64_t seq);
  template <class Payload>
  void add(Command<Payload>&& command, std::uint64_t seq) {
    ring_->emplace<WorkTask<Payload>>(seq, std::move(command));
  }
  void announce(std::uint64_t seq) {
    queued_.store(seq, std::memory_order_release);
    if (asleep_.load(std::memory_order_relaxed) != 0) [[unlikely]]
      wake();
  }

 private:
  template <class Payload>
  struct WorkTask {
    explicit WorkTask(Command<Payload>&& command)
        : name(command.name),
          payload(std::move(command.payload)),
          uses(command.uses.begin(), command.uses.end()) {}

    void run(Issuer& issuer, std::uint64_t seq) noexcept {
      try {
        issuer.issue(name, uses, seq, payload);
      } catch (...) {
        issuer.keep_error(name, uses, seq, layouts_in(payload));
      }
    }

    const char* name;
    Payload payload;
    UseList uses;  // Last, so that a task without any touches one cache line.
  };

  void wake();
  void work();
  /// Returns false when it is to finish and has no work.
  bool wait_for_work();

  Issuer& issuer_;
  SpinLock& stream_lock_;
  const std::function<void()> ended_;
  std::unique_ptr<TaskRing> ring_;
  bool finishing_ = false;
  std::atomic<std::uint32_t> asleep_{0};

  alignas(kCacheLine) std::atomic<std::uint64_t> queued_{0};  ///< The last task in the ring.
};

}  // namespace devhal::detail
