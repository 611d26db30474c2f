#pragma once

#include "devhal/stream.h"

namespace devhal::detail {

class DeviceState;
class StreamState;

/// The stream on which the calling thread or task runs ops for a device's memory.
const Stream& selected_stream(DeviceState& device);
StreamState& selected_state(DeviceState& device);

}  // namespace devhal::detail
