#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "core/driver.h"
#include "tools/timeline/log.h"

namespace devhal::detail {
class DeviceState;
class StreamState;
}  // namespace devhal::detail

namespace devhal::detail::trace {

/// Finds when accelerators finish their work, with one timed marker after each piece, and adds that
/// to the recording. Any thread may call.
class DeviceTimes {
 public:
  /// Follows work that the stream's queue has just been given.
  void follow(StreamState& stream, Log::Work work);
  /// Takes the time of all that is complete.
  void collect();

 private:
  struct Pending {
    Log::Work work;
    std::shared_ptr<Marker> marker;
  };
  /// Drivers give times in single precision, so each is taken from a recent marker.
  struct Origin {
    std::shared_ptr<Marker> marker;
    std::int64_t nanoseconds = 0;
  };

  void collect(DeviceState& device, std::deque<Pending>& pending);
  std::int64_t time_of(const DeviceState& device, const std::shared_ptr<Marker>& marker);

  std::mutex mutex_;
  std::map<StreamState*, std::deque<Pending>> pending_;
  std::map<const DeviceState*, Origin> origins_;
};

}  // namespace devhal::detail::trace
