#include "drivers/opencl/events.h"

#include "core/text.h"

namespace devhal::detail::opencl {

std::int32_t Event::status() const {
  if (!handle_) return 0;
  return cl::ask<std::int32_t>(cl::Calls()->clGetEventInfo, handle(), cl::kEventStatus);
}

bool Event::poll() {
  const std::int32_t now = status();
  if (now >= 0) return now == 0;
  throw FatalDeviceError(concat("a command ended with ", cl::describe(cl::Result{now}),
                                ", after which OpenCL promises nothing; restart the process"));
}

double Event::elapsed_until(Marker& end) {
  const cl::Calls cl;
  const auto nanoseconds = [&](const Event& event) {
    return cl::ask<std::uint64_t>(cl->clGetEventProfilingInfo, event.handle(), cl::kEndTime);
  };
  const std::uint64_t passed = nanoseconds(static_cast<Event&>(end)) - nanoseconds(*this);
  return static_cast<double>(static_cast<std::int64_t>(passed)) / 1e6;
}

void Event::flush(const cl::Calls& cl, cl::Queue queue) {
  const cl::Result result = cl->clFlush.attempt(queue);
  if (result == cl::Result::success) return;
  // The command is in the queue, so it may yet run, on memory that has gone to other uses.
  throw FatalDeviceError(concat("clFlush gave ", cl::describe(result),
                                ", so queued work may never run; restart the process"));
}

}  // namespace devhal::detail::opencl
