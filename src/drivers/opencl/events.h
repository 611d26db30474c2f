#pragma once

#include <memory>

#include "core/driver.h"
#include "drivers/opencl/api/cl.h"

namespace devhal::detail::opencl {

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

  /// Throws FatalDeviceError if the command failed.
  bool poll() override;
  double elapsed_until(Marker& end) override;

 private:
  static void flush(const cl::Calls& cl, cl::Queue queue);

  cl::Owned<cl::Event> handle_;
};

}  // namespace devhal::detail::opencl
