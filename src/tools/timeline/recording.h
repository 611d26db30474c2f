#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "base/spin.h"
#include "stream/stream_state.h"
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

  /// Null for a range that is not of this trace.
  Log::Range* find_range(std::uint64_t number) {
    const std::uint64_t index = number - first_range;
    return index < ranges.size() ? ranges[index] : nullptr;
  }

  Log log;
  std::size_t room = 0;
  /// For each timeline, the `first_seq` of the last stream that the log has been told of.
  std::vector<std::uint64_t> known_streams;
  /// For each timeline, the site of its last entry in `log.origins`.
  std::vector<Site> last_origins;
  std::vector<Log::Range*> ranges;  ///< Those of the log, which are quicker to reach here.
  std::uint64_t first_range = 0;    ///< The number of `ranges[0]`.
  std::size_t open_ranges = 0;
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

/// A trace that runs out of memory loses an event, and leaves the program alone.
template <class Step>
void or_drop(Step step) noexcept {
  try {
    step();
  } catch (const std::exception&) {
    with_recording([](Recording& recording) { ++recording.log.dropped; });
  }
}

inline bool knows(const Recording& recording, const StreamState& stream) {
  return stream.index() < recording.known_streams.size() &&
         recording.known_streams[stream.index()] == stream.first_seq();
}

/// Adds a stream to the log, unless it is there.
void add_stream(StreamState& stream);
/// The same for the stream of a point, if the point has one.
void introduce(Point point) noexcept;

/// The same as `with_recording`, once the recording knows the stream.
template <class Change>
void with_stream(StreamState& stream, Change change) {
  for (bool known = false; !known;) {
    known = true;
    with_recording([&](Recording& recording) {
      known = knows(recording, stream);
      if (known) change(recording);
    });
    if (!known) add_stream(stream);
  }
}

}  // namespace devhal::detail::trace
