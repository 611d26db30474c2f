#pragma once

#include <span>
#include <vector>

#include "core/driver.h"
#include "drivers/opencl/memory.h"

namespace devhal::detail::opencl {

/// The sub-buffers through which one op or copy reaches its memory.
///
/// One `cl_mem` holds many tensors, and OpenCL leaves it undefined to write a memory object while
/// another queue uses any part of it. So commands are never given the `cl_mem` itself, only
/// sub-buffers that span their operands. Operands whose spans overlap share one, since overlapping
/// sub-buffers are undefined too. The driver keeps them for as long as queued commands need them.
class SubBuffers {
 public:
  /// Each of these rewrites the addresses that it is given, to name the same bytes in sub-buffers.
  SubBuffers(DeviceMemory& memory, BuiltinOp& kernel, Workspace& workspace);
  SubBuffers(DeviceMemory& memory, KernelLaunch& launch);
  SubBuffers(DeviceMemory& memory, CopyEnd& to, CopyEnd& from, std::size_t bytes);

 private:
  /// The bytes of `address->handle` that an operand touches. The address is null if there is none.
  struct Operand {
    Address* address = nullptr;
    std::size_t begin = 0;
    std::size_t end = 0;
  };
  using Operands = SmallVector<Operand, 8>;

  void create(DeviceMemory& memory, Operands operands);

  std::vector<DeviceMemory::SubBuffer> owned_;
};

}  // namespace devhal::detail::opencl
