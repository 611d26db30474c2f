#pragma once

#include <unordered_map>

#include "drivers/opencl/events.h"
#include "drivers/opencl/programs.h"

namespace devhal::detail::opencl {

/// Runs our own kernels on one queue. It has its own kernel objects, since they hold arguments.
class Launcher {
 public:
  Launcher(Programs& programs, cl::Queue queue) : programs_(programs), queue_(queue) {}

  static std::size_t workspace_bytes(const Geometry& geometry, const BuiltinOp& kernel);
  /// Whether `launch` has nothing to compile.
  static bool is_ready(const Programs& programs, const BuiltinOp& kernel);

  void launch(Workspace workspace, const BuiltinOp& kernel, const OnCommand& queued);

 private:
  Programs& programs_;
  cl::Queue queue_;
  std::unordered_map<std::size_t, cl::Owned<cl::Kernel>> kernels_;
};

}  // namespace devhal::detail::opencl
