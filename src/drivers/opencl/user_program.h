#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "core/kernel.h"
#include "drivers/opencl/events.h"
#include "drivers/opencl/memory.h"
#include "drivers/opencl/programs.h"

namespace devhal::detail::opencl {

/// A user's kernel, built for one device. Any thread may call.
class UserProgram final : public Program {
 public:
  UserProgram(Programs& programs, const KernelSource& source);
  static const UserProgram& of(const KernelLaunch& launch) {
    return static_cast<const UserProgram&>(*launch.program);
  }

  void require_fit(const KernelLaunch& launch) const override;
  std::shared_ptr<Event> launch(DeviceMemory& memory, cl::Queue queue, KernelLaunch launch) const;

 private:
  /// The items or groups for which one work-item loops.
  std::int64_t span_of(std::int64_t count) const;

  const Programs& programs_;
  const std::string name_;
  const std::vector<KernelParameter> parameters_;
  const GridKind grid_;
  const cl::Size lanes_;
  const bool has_loops_;
  mutable std::mutex mutex_;  ///< The kernel object holds the arguments until it is queued.
  cl::Owned<cl::Kernel> kernel_;
  mutable std::atomic<bool> launched_{false};
};

}  // namespace devhal::detail::opencl
