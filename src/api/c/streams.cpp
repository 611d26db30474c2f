// Streams and events.

#include <array>

#include "api/c/boundary.h"
#include "base/text.h"
#include "stream/work.h"
#include "tensor/internals.h"

using namespace devhal;
using namespace devhal::detail;
using namespace devhal::detail::c;

devhal_status devhal_stream_create(devhal_device_type type, std::int32_t id, std::int32_t priority,
                                   const char* name, devhal_stream** stream) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream);
    *stream = new devhal_stream{Stream(device_of(type, id), {priority, or_empty(name)})};
  });
}

devhal_status devhal_stream_default(devhal_device_type type, std::int32_t id,
                                    devhal_stream** stream) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream);
    *stream = new devhal_stream{default_stream(device_of(type, id))};
  });
}

devhal_status devhal_stream_current(devhal_device_type type, std::int32_t id,
                                    devhal_stream** stream) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream);
    *stream = new devhal_stream{current_stream(device_of(type, id))};
  });
}

devhal_status devhal_stream_from_native(devhal_device_type type, std::int32_t id,
                                        std::uintptr_t native, devhal_stream** stream) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream);
    *stream = new devhal_stream{Stream::from_native(native, device_of(type, id))};
  });
}

devhal_status devhal_stream_free(devhal_stream* stream) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream);
    delete stream;
  });
}

devhal_status devhal_stream_device(const devhal_stream* stream, devhal_device_type* type,
                                   std::int32_t* id) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, type, id);
    give(stream->value.device(), type, id);
  });
}

devhal_status devhal_stream_id(const devhal_stream* stream, std::uint64_t* id) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, id);
    *id = stream->value.id();
  });
}

devhal_status devhal_stream_native(const devhal_stream* stream, std::uintptr_t* native) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, native);
    *native = stream->value.native_handle();
  });
}

devhal_status devhal_stream_query(const devhal_stream* stream, bool* complete) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, complete);
    *complete = stream->value.query();
  });
}

devhal_status devhal_stream_has_room(const devhal_stream* stream, bool* has_room) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, has_room);
    StreamState& state = Internals::state(stream->value);
    const std::uint64_t last = state.submitted();
    Wait glance(Wait::Kind::internal, 0.0);
    *has_room = state.wait_issued(last - std::min(last, TaskThread::kMostTasks / 2), glance);
  });
}

devhal_status devhal_stream_synchronize(const devhal_stream* stream, double timeout) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream);
    stream->value.synchronize(timeout_of(timeout));
  });
}

devhal_status devhal_stream_wait_event(const devhal_stream* stream, const devhal_event* event) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, event);
    stream->value.wait_event(event->value);
  });
}

devhal_status devhal_stream_wait_stream(const devhal_stream* stream, const devhal_stream* other) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, other);
    stream->value.wait_stream(other->value);
  });
}

devhal_status devhal_stream_wait_tensor(const devhal_stream* stream, const devhal_tensor* tensor) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(stream, tensor);
    if (tensor->value.size() == 0) return;
    submit_order(Internals::state(stream->value), "wait", std::array{reading(tensor->value)},
                 Actor::waiter);
  });
}

devhal_status devhal_event_create(std::uint32_t flags, devhal_event** event) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(event);
    if (flags > (DEVHAL_EVENT_TIMING | DEVHAL_EVENT_BLOCKING)) {
      throw ValueError(concat("the flags ", flags, " have bits that this version does not know"));
    }
    *event = new devhal_event{
        Event({(flags & DEVHAL_EVENT_TIMING) != 0, (flags & DEVHAL_EVENT_BLOCKING) != 0})};
  });
}

devhal_status devhal_event_free(devhal_event* event) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(event);
    delete event;
  });
}

devhal_status devhal_event_record(devhal_event* event, const devhal_stream* stream) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(event, stream);
    event->value.record(stream->value);
  });
}

devhal_status devhal_event_query(const devhal_event* event, bool* complete) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(event, complete);
    *complete = event->value.query();
  });
}

devhal_status devhal_event_synchronize(const devhal_event* event, double timeout) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(event);
    event->value.synchronize(timeout_of(timeout));
  });
}

devhal_status devhal_event_elapsed(const devhal_event* start, const devhal_event* end,
                                   double* milliseconds) {
  return guarded(__func__, [&] {
    DEVHAL_REQUIRE(start, end, milliseconds);
    *milliseconds = start->value.elapsed_time(end->value);
  });
}
