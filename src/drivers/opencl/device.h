#pragma once

#include "drivers/opencl/events.h"
#include "drivers/opencl/memory.h"
#include "drivers/opencl/programs.h"

namespace devhal::detail::opencl {

/// All that is kept for one open device. It is never destroyed.
struct OpenDevice {
  /// The one for this id, which it makes if there is none.
  static OpenDevice& of(int id);

  Context context;
  DeviceMemory memory{context};
  PinnedMemory pinned{context};
  Programs programs{context};
  Outcomes outcomes{};
};

}  // namespace devhal::detail::opencl
