#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "core/driver.h"
#include "drivers/opencl/api/cl.h"

namespace devhal::detail::opencl {

class Outcomes;

/// The end of one command.
class Event final : public Marker {
 public:
  /// One that is complete from the start, and has no handle.
  Event() = default;

  /// Has `command(api, &event)` queue something, and flushes the queue: until then, a driver need
  /// not start it, and other queues may not wait for it.
  template <class Command>
  static std::shared_ptr<Event> of(cl::Queue queue, Command command) {
    const cl::Calls cl;
    auto event = std::make_shared<Event>();
    cl::Event handle = nullptr;
    command(cl, &handle);
    event->handle_.reset(handle);
    flush(cl, queue);
    return event;
  }

  cl::Event handle() const { return handle_.get(); }
  /// 0 once it is complete, more before, and an error's code if the command failed.
  std::int32_t status() const;

  /// Whether the command is complete. Throws FatalDeviceError if it failed.
  bool succeeded() const;

  /// Makes `poll` answer for other commands too. Call it before other threads have the event.
  void vouch_for(Outcomes& outcomes) { outcomes_ = &outcomes; }
  /// Like `succeeded`, and once it is true all can see what the command wrote.
  bool poll() override;
  double elapsed_until(Marker& end) override;

 private:
  static void flush(const cl::Calls& cl, cl::Queue queue);

  cl::Owned<cl::Event> handle_;
  Outcomes* outcomes_ = nullptr;
  std::atomic<bool> settled_{false};
};

/// Is given each command's event as it is queued.
using OnCommand = std::function<void(const std::shared_ptr<Event>&)>;

/// A device's commands that have not been seen to succeed. A driver may carry on after one fails,
/// so the success of a later one says nothing of it. Any thread may call.
class Outcomes {
 public:
  void add(cl::Queue queue, std::shared_ptr<Event> event);
  /// Throws FatalDeviceError if any has failed.
  void check();

 private:
  std::mutex mutex_;
  std::map<cl::Queue, std::deque<std::shared_ptr<Event>>> unknown_;
};

}  // namespace devhal::detail::opencl
