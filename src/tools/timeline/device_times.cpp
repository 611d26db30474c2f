#include "tools/timeline/device_times.h"

#include <cmath>

#include "base/last_error.h"
#include "stream/device_state.h"
#include "stream/stream_state.h"
#include "tools/timeline/recording.h"

namespace devhal::detail::trace {
namespace {

/// Markers are a scarce resource of some drivers.
constexpr std::size_t kMostPending = 8192;
constexpr std::size_t kCollectEvery = 64;

void count_dropped(std::size_t events) {
  with_recording([&](Recording& recording) { recording.log.dropped += events; });
}

}  // namespace

void DeviceTimes::follow(StreamState& stream, Log::Work work) {
  std::shared_ptr<Marker> marker;
  try {
    const QuietErrors quiet;
    if (!stream.device().failed()) marker = stream.queue().record(true);
  } catch (const DeviceError&) {  // The work itself is sound. A fault will show at the next wait.
    marker = nullptr;
  }
  const std::lock_guard lock(mutex_);
  std::deque<Pending>& pending = pending_[&stream];
  if (pending.size() % kCollectEvery == 0) collect(stream.device(), pending);
  if (!marker || pending.size() >= kMostPending) return count_dropped(1);
  pending.push_back({work, std::move(marker)});
}

void DeviceTimes::collect() {
  const std::lock_guard lock(mutex_);
  for (auto& entry : pending_) {
    std::deque<Pending>& pending = entry.second;
    // A marker takes a moment even on a queue whose work is complete.
    Wait(Wait::Kind::internal, 1.0).until([&] {
      collect(entry.first->device(), pending);
      return pending.empty() || !pending.front().work.point.poll();
    });
  }
}

void DeviceTimes::collect(DeviceState& device, std::deque<Pending>& pending) {
  try {
    const QuietErrors quiet;
    for (; !pending.empty() && !device.failed(); pending.pop_front()) {
      const Pending& first = pending.front();
      if (!first.marker->poll()) return;
      const Log::DeviceWork timed{first.work, time_of(device, first.marker)};
      with_recording([&](Recording& recording) {
        if (recording.device_times.get() == this) recording.log.device_work.push_back(timed);
      });
    }
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): the rest are dropped.
  }
  count_dropped(pending.size());
  pending.clear();
}

std::int64_t DeviceTimes::time_of(const DeviceState& device,
                                  const std::shared_ptr<Marker>& marker) {
  constexpr double kMillisecondsPerOrigin = 100;
  Origin& origin = origins_.try_emplace(&device, Origin{marker}).first->second;
  const double milliseconds = origin.marker == marker ? 0 : origin.marker->elapsed_until(*marker);
  const std::int64_t nanoseconds = origin.nanoseconds + std::llround(milliseconds * 1e6);
  if (std::abs(milliseconds) > kMillisecondsPerOrigin) origin = {marker, nanoseconds};
  return nanoseconds;
}

}  // namespace devhal::detail::trace
