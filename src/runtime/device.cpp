#include "devhal/device.h"

#include <algorithm>

#include "devhal/detail/frontend.h"
#include "drivers/table.h"
#include "runtime/registry.h"
#include "stream/capture.h"
#include "stream/host_wait.h"

namespace devhal {

using namespace detail;

std::vector<Device> detail::first_devices() {
  std::vector<Device> devices;
  for_each_driver([&](DeviceType type, Driver& /*driver*/) { devices.emplace_back(type); });
  return devices;
}

bool is_available(DeviceType type) {
  Driver* driver = find_driver(compute_device(type).type());
  return driver != nullptr && driver->enumerate().count > 0;
}

bool is_initialized(DeviceType type) {
  return std::ranges::any_of(open_devices(),
                             [&](DeviceState* state) { return state->device().type() == type; });
}

int device_count(DeviceType type) { return require_driver(type).second.count; }

DeviceProperties device_properties(Device device) {
  device = compute_device(device);
  const Unlocked unlocked(Root::has_accelerator);
  return require_counted(device).describe(device.id());
}

std::vector<std::string> arch_list(DeviceType type) {
  return require_driver(type).first->arch_list();
}

void synchronize(Device device, Timeout timeout) {
  require_host_thread("synchronize");
  require_no_capture("synchronize");
  DeviceState& state = open_device(compute_device(device));
  const Moment moment = take_moment(&Observer::mark_device, state.device());
  std::vector<Point> points;
  for (StreamState* stream : streams_of(state).all()) points.push_back(stream->own_frontier());
  {
    Wait wait(Wait::Kind::spinning, timeout, "synchronize");
    for (const Point& point : points) wait_or_time_out("synchronize", point, wait);
  }
  finish_wait(moment);
  state.require_healthy();
  report_failures([&](Timeline& stream) -> std::uint64_t {
    if (&stream_of(stream).device() != &state) return 0;
    const auto waited = std::ranges::find(points, &stream, &Point::timeline);
    // A stream that is not in the list was dropped and had drained.
    return waited == points.end() ? stream.completed() : waited->seq;
  });
}

}  // namespace devhal
