#include "drivers/opencl/context.h"

#include <array>
#include <cstring>

#include "drivers/common/signals.h"

namespace devhal::detail::opencl {

Context::Context(int id) : id_(id), device_(installed().devices.at(id)) {
  const SignalGuard signals(driver_code());
  const std::array<std::intptr_t, 3> properties = {
      cl::kContextPlatform, reinterpret_cast<std::intptr_t>(device_.platform), 0};
  handle_.reset(
      cl::Calls()->clCreateContext(properties.data(), 1, &device_.handle, nullptr, nullptr));
  service_queue_ = create_queue(0);
}

cl::Owned<cl::Queue> Context::create_queue(int priority) const {
  const cl::Calls cl;
  if (priority == 0 || !device_.has_priorities) {
    return cl::Owned<cl::Queue>(cl->clCreateCommandQueue(handle(), device_.handle, cl::kProfiling));
  }
  const std::array<cl::Flags, 5> properties = {cl::kQueueProperties, cl::kProfiling,
                                               cl::kQueuePriority,
                                               priority < 0 ? cl::kPriorityHigh : cl::kPriorityLow};
  return cl::Owned<cl::Queue>(
      cl->clCreateCommandQueueWithProperties(handle(), device_.handle, properties.data()));
}

const void* Context::driver_code() const {
  // Each object begins with its driver's table of functions, whose second is clGetPlatformInfo.
  return (*reinterpret_cast<const void* const* const*>(device_.platform))[1];
}

bool Context::is_object(std::uintptr_t handle) const {
  return points_at_memory(handle) &&
         std::memcmp(reinterpret_cast<const void*>(handle), handle_.get(), sizeof(void*)) == 0;
}

}  // namespace devhal::detail::opencl
