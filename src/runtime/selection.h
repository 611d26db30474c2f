#pragma once

#include "devhal/detail/frontend.h"
#include "devhal/mem_pool.h"
#include "runtime/internals.h"
#include "stream/wait.h"

namespace devhal::detail {

/// Set once any thread has chosen a device or a stream. Until then no thread-local variable is
/// read, which takes a call in a shared library.
inline constinit std::atomic<bool> any_thread_selects{false};

/// The stream that the calling thread or task has chosen for a device, or null.
const Stream* chosen_stream(Device device) noexcept;

inline constinit std::atomic<std::size_t> live_mem_pools{0};
inline bool any_mem_pool() { return live_mem_pools.load(std::memory_order_relaxed) != 0; }
/// The `MemPool` that the calling thread or task has chosen, or null. See `Frontend` for `foreign`.
const MemPool* selected_mem_pool(bool foreign) noexcept;

inline bool may_have_chosen() {
  return any_thread_selects.load(std::memory_order_relaxed) || frontend() != nullptr;
}

/// The stream on which the calling thread or task runs ops for a device's memory.
inline const Stream& selected_stream(DeviceState& device) {
  DeviceState& compute = device.compute();
  const Stream* chosen = may_have_chosen() ? chosen_stream(compute.device()) : nullptr;
  return chosen != nullptr ? *chosen : streams_of(compute).default_stream();
}

inline StreamState& selected_state(DeviceState& device) {
  return Internals::state(selected_stream(device));
}

}  // namespace devhal::detail
