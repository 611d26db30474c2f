#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "base/spin.h"
#include "tools/timeline/log.h"

namespace devhal::detail::trace {

class DeviceTimes;

/// The process's one trace, while it is on.
struct Recording {
  /// Takes room for an event, or counts it as dropped. After one is, all are, so that the trace is
  /// whole as far as it goes.
  bool admit(std::size_t bytes) {
    if (bytes <= room) [[likely]] {
      room -= bytes;
      return true;
    }
    if (log.full_at == 0) log.full_at = ticks_now();
    room = 0;
    ++log.dropped;
    return false;
  }

  Log log;
  std::size_t room = 0;
  /// For each timeline, the `first_seq` of the last stream that the log has been told of.
  std::vector<std::uint64_t> known_streams;
  std::int64_t began_nanoseconds = 0;
  std::shared_ptr<DeviceTimes> device_times;
};

inline constinit SpinLock recording_lock;
inline constinit Recording* active_recording = nullptr;

/// Calls `change` on the recording, if there is one, under its lock.
template <class Change>
void with_recording(Change change) noexcept {
  const std::lock_guard lock(recording_lock);
  if (active_recording == nullptr) return;
  try {
    change(*active_recording);
  } catch (const std::exception&) {
    ++active_recording->log.dropped;
  }
}

}  // namespace devhal::detail::trace
