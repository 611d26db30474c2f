#include "stream/task_thread.h"

#include <pthread.h>

#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>

#include "base/affinity.h"
#include "base/text.h"
#include "base/thread.h"
#include "stream/backlog.h"

namespace devhal::detail {

using namespace std::chrono_literals;

void TaskThread::start() {
  queue_ = std::make_unique<TaskQueue>();
  finishing_ = false;
  try {
    start_thread([this] { work(); }).detach();
  } catch (const std::bad_alloc&) {
    queue_.reset();
    throw OutOfMemoryError(concat("cannot start a thread for ", issuer_.progress().label(),
                                  ": the process is out of memory; free some, or raise its limit"));
  } catch (const std::system_error& error) {
    queue_.reset();
    throw DeviceError(concat("cannot start a thread for ", issuer_.progress().label(), ": ",
                             error.what(), "; drop some streams, or raise the limit on threads"));
  }
}

void TaskThread::finish() {
  finishing_ = true;
  wake();
}

void TaskThread::restart_in_child() {
  std::ignore = queue_.release();
  asleep_ = 0;
}

void TaskThread::wake() {
  asleep_.store(0, std::memory_order_release);
  futex_wake_all(asleep_);
}

void TaskThread::work() {
  name_this_thread(name_.empty() ? "devhal-stream" : name_);
  Progress& progress = issuer_.progress();
  own_stream = &progress;
  const BoundThread bound(BoundThread::Default::inherited);
  while (wait_for_work()) {
    const std::uint64_t last = queued_.load(std::memory_order_acquire);
    for (std::uint64_t seq = progress.issued() + 1; seq <= last; ++seq) {
      queue_->consume(issuer_, seq);
      if (issuer_.borrowed()) [[unlikely]] {  // The point may stand for the owner's work.
        issuer_.device().guard([&] { progress.markers().cover(seq); });
      }
      progress.publish(seq);
    }
    // Following a submitter task by task would take the queue's cache lines from under it.
    for (int i = 0; i < 24; ++i) cpu_relax();
  }
  Wait wait(Wait::Kind::internal);
  progress.wait_complete(progress.submitted(), wait);
  {
    const std::lock_guard lock(stream_lock_);
    queue_.reset();
  }
  ended_();
}

bool TaskThread::wait_for_work() {
  // While the queue is empty, submitters advance `issued`. So read it second.
  const auto has_work = [this] {
    const std::uint64_t last = queued_.load(std::memory_order_acquire);
    return last > issuer_.progress().issued();
  };
  for (;;) {
    for (Spinner spinner; spinner.spin(100us);) {
      if (has_work()) return true;
    }
    if (backlog_lacks_thread()) collect_backlog();
    {
      const std::lock_guard lock(stream_lock_);
      if (has_work()) return true;
      if (finishing_) return false;
      asleep_.store(1, std::memory_order_relaxed);
    }
    while (asleep_.load(std::memory_order_acquire) != 0) futex_wait(asleep_, 1);
  }
}

}  // namespace devhal::detail
