#include "devhal/stream.h"

#include <utility>

#include "runtime/internals.h"
#include "runtime/registry.h"
#include "runtime/selection.h"
#include "stream/work.h"

namespace devhal {

using namespace detail;

namespace {

StreamTable& streams_for(Device device) { return streams_of(open_device(compute_device(device))); }

}  // namespace

Stream::Stream(Device device, StreamOptions options)
    : Stream(streams_for(device).create_stream(std::move(options))) {}

Stream Stream::from_id(std::uint64_t id, Device device) {
  return streams_for(device).find_stream(id);
}

Stream Stream::from_native(std::uintptr_t handle, Device device) {
  return streams_for(device).borrow_stream(handle);
}

std::pair<int, int> Stream::priority_range(Device device) {
  DeviceState& state = open_device(compute_device(device));
  return state.call_driver([&] { return state.backend().priority_range(); });
}

Stream default_stream(Device device) { return streams_for(device).default_stream(); }

Stream communication_stream(Device device) { return streams_for(device).communication_stream(); }

Stream current_stream(Device device) {
  return selected_stream(open_device(compute_device(device)));
}

std::uint64_t Stream::id() const { return handle_->id; }
Device Stream::device() const { return handle_->state.device().device(); }
int Stream::priority() const { return handle_->options.priority; }
const std::string& Stream::name() const { return handle_->options.name; }

std::uintptr_t Stream::native_handle() const {
  StreamState& state = handle_->state;
  if (!state.synchronous()) {
    state.expose();
    begin_access(state, "native_handle", {}, Actor::runtime);
  }
  return state.queue().native_handle();
}

bool Stream::query() const { return handle_->state.idle(); }

void Stream::synchronize(Timeout timeout) const {
  const Moment moment = moment_of(handle_->state);
  host_wait("synchronize", handle_->state.frontier(), moment, timeout);
}

Event Stream::record_event(Event event) const {
  event.record(*this);
  return event;
}

void Stream::wait_event(const Event& event) const { event.wait(*this); }

void Stream::wait_stream(const Stream& other) const {
  const Moment moment = moment_of(other.handle_->state);
  handle_->state.submit_wait(other.handle_->state.frontier(), moment);
}

}  // namespace devhal
