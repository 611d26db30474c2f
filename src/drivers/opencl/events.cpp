#include "drivers/opencl/events.h"

#include "base/text.h"

namespace devhal::detail::opencl {

std::int32_t Event::status() const {
  if (!handle_) return 0;
  return cl::ask<std::int32_t>(cl::Calls()->clGetEventInfo, handle(), cl::kEventStatus);
}

bool Event::succeeded() const {
  const std::int32_t now = status();
  if (now >= 0) return now == 0;
  throw FatalDeviceError(concat("a command ended with ", cl::describe(cl::Result{now}),
                                ", after which OpenCL promises nothing; restart the process"));
}

bool Event::poll() {
  if (settled_ || !handle_) return true;
  if (!succeeded()) return false;
  // This returns at once. Unlike a look at the status, it is a point of synchronization.
  const cl::Event event = handle();
  cl::Calls()->clWaitForEvents(1, &event);
  if (outcomes_ != nullptr) outcomes_->check();
  settled_ = true;
  return true;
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

void Outcomes::add(cl::Queue queue, std::shared_ptr<Event> event) {
  const std::lock_guard lock(mutex_);
  unknown_[queue].push_back(std::move(event));
}

void Outcomes::check() {
  const cl::Calls halts_before_the_lock;
  const std::lock_guard lock(mutex_);
  for (auto entry = unknown_.begin(); entry != unknown_.end();) {
    auto& events = entry->second;
    while (!events.empty() && events.front()->succeeded()) events.pop_front();
    entry = events.empty() ? unknown_.erase(entry) : std::next(entry);
  }
}

}  // namespace devhal::detail::opencl
