#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "stream/issuer.h"
#include "stream/task_queue.h"

namespace devhal::detail {

/// The work that a stream holds back, and the thread that issues it, which starts at the first
/// need. With an asynchronous driver, work is held back only behind a host function, a blocking
/// copy or a wait that the driver cannot make. The caller holds the stream's lock.
class TaskThread {
 public:
  /// The most tasks that a stream holds back.
  static constexpr std::uint64_t kMostTasks = 2048;

  /// The thread calls `ended`, with no lock held, once its last work is complete.
  TaskThread(Issuer& issuer, SpinLock& stream_lock, std::function<void()> ended)
      : issuer_(issuer), stream_lock_(stream_lock), ended_(std::move(ended)) {}

  /// For the next thread that starts.
  void set_name(std::string name) { name_ = std::move(name); }
  bool running() const { return queue_ != nullptr; }
  /// Throws DeviceError if there is no thread to be had.
  void start();
  /// Has the thread end when it has no more work.
  void finish();
  /// Drops the tasks without destroying them, which would run the users' code, perhaps on
  /// half-changed objects.
  void restart_in_child();

  /// Starts the thread if need be, and makes sure that adding a task of `waits` points and one of
  /// `bytes_for` a command cannot fail.
  void reserve(std::size_t waits, std::size_t command_bytes = 0) {
    if (!running()) [[unlikely]]
      start();
    queue_->reserve(TaskQueue::bytes_for<WaitTask, Point>(waits) + command_bytes);
  }
  template <class Payload>
  static std::size_t bytes_for(Uses uses) {
    return TaskQueue::bytes_for<WorkTask<Payload>, Use>(uses.size());
  }

  /// Begins to fetch the cache lines that adding a command will write, which the thread polls.
  void prefetch(std::size_t command_bytes) const {
    prefetch_for_write(&queued_);
    if (running()) queue_->prefetch(command_bytes);
  }

  // Each builds the next task, for `announce` to hand over.
  void add_waits(const Clock& waits, WaitFor purpose) {
    queue_->add<WaitTask, Point>(waits, purpose);
  }
  template <class Payload>
  void add(const char* name, Uses uses, Payload&& payload) {
    queue_->add<WorkTask<Payload>>(uses, name, std::forward<Payload>(payload));
  }
  void announce(std::uint64_t seq) {
    queued_.store(seq, std::memory_order_release);
    if (asleep_.load(std::memory_order_relaxed) != 0) [[unlikely]]
      wake();
  }

 private:
  struct alignas(Point) WaitTask {
    void run(Issuer& issuer, std::uint64_t seq, std::span<const Point> waits) const noexcept {
      issuer.issue_waits(waits, purpose, seq);
    }

    WaitFor purpose;
  };

  template <class Payload>
  struct WorkTask {
    void run(Issuer& issuer, std::uint64_t seq, Uses uses) noexcept {
      try {
        issuer.issue(name, uses, seq, payload);
      } catch (...) {
        issuer.keep_error(name, uses, seq, layouts_in(payload));
      }
    }

    const char* name;
    typename KeptType<Payload>::Type payload;
  };

  void wake();
  void work();
  /// Returns false when it is to finish and has no work.
  bool wait_for_work();

  Issuer& issuer_;
  SpinLock& stream_lock_;
  const std::function<void()> ended_;
  std::unique_ptr<TaskQueue> queue_;
  bool finishing_ = false;
  std::string name_;
  std::atomic<std::uint32_t> asleep_{0};

  alignas(kCacheLine) std::atomic<std::uint64_t> queued_{0};  ///< The last task in the queue.
};

}  // namespace devhal::detail
