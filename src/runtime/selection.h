#pragma once

#include "devhal/detail/frontend.h"
#include "runtime/internals.h"
#include "stream/wait.h"

namespace devhal::detail {

// A plain pointer, which stays readable for frees from other thread-local and static destructors.
inline constinit thread_local Selection* thread_selection = nullptr;

inline const Selection* task_selection() {
  const Frontend* front = frontend();
  return front != nullptr ? front->selection() : nullptr;
}

/// The stream on which the calling thread or task runs ops for a device's memory.
inline const Stream& selected_stream(DeviceState& device) {
  DeviceState& compute = device.compute();
  if (const Selection* own = thread_selection) {
    if (const Stream* stream = own->stream(compute.device())) return *stream;
  }
  if (const Selection* task = task_selection()) {
    if (const Stream* stream = task->stream(compute.device())) return *stream;
  }
  return streams_of(compute).default_stream();
}

inline StreamState& selected_state(DeviceState& device) {
  return Internals::state(selected_stream(device));
}

}  // namespace devhal::detail
