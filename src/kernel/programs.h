#pragma once

#include "core/kernel.h"
#include "stream/device_state.h"

namespace devhal::detail {

/// The device's program for a source, from the process's table or else from its driver. Threads
/// that ask at once share one compilation. A failure is not remembered.
const Program& program_for(DeviceState& device, const KernelSource& source);

}  // namespace devhal::detail
