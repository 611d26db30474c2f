#include <algorithm>
#include <optional>
#include <vector>

#include "standins/ascend/state.h"

namespace standin::ascend {
namespace {

constexpr std::uint32_t kSync = 1, kProgress = 2, kTimeLine = 8;
constexpr std::size_t kQueueDepth = 2048;

struct Event {
  Context* context;
  std::uint32_t flags;
  Fence fence = {};
  std::optional<Counted> slot = {};
  Counted counted{"event"};
};

using Events = std::map<const void*, std::unique_ptr<Event>>;

Event& event_of(const void* handle) {
  const auto found = the<Events>().find(handle);
  require(found != the<Events>().end(), "the event does not exist, or was destroyed");
  return *found->second;
}

Queue& own_queue(const void* stream) {
  require_no_gil();
  Queue& queue = Queue::from_handle(stream);
  if (state().streams[stream] != &current()) refuse(107003, "The stream is of another context.");
  return queue;
}

}  // namespace

Queue& queue_of(const void* stream) {
  Queue& queue = own_queue(stream);
  block_until([&] { return queue.depth() < kQueueDepth; });
  check_health(current());
  return queue;
}

ACL_EXPORT int aclrtCreateStreamWithConfig(void** stream, std::uint32_t priority,
                                           std::uint32_t flags) {
  return call(__func__, [&] {
    require(priority == 0, "the priority is reserved, and must be 0");
    require(flags <= 3, "the flags are out of range");
    *stream = Queue::open(current().health).get();
    state().streams[*stream] = &current();
  });
}

ACL_EXPORT int aclrtSetStreamFailureMode(void* stream, std::uint64_t mode) {
  return call(__func__, [&] {
    own_queue(stream);
    require(mode <= 1, "the mode is unknown");
    if (mode == 1) current().stops_on_failure = true;
  });
}

ACL_EXPORT int aclrtDestroyStream(void* stream) {
  return call(__func__, [&] {
    Queue& queue = own_queue(stream);
    block_until([&] { return queue.idle(); });
    state().streams.erase(stream);
    queue.close();
  });
}

ACL_EXPORT int aclrtSynchronizeDevice() {
  return call(__func__, [&] {
    std::vector<Fence> ends;
    for (const auto& [stream, context] : state().streams) {
      if (context == &current()) ends.push_back(Queue::from_handle(stream).record());
    }
    block_until([&] { return std::ranges::all_of(ends, reached); });
    check_health(current());
  });
}

ACL_EXPORT int aclrtStreamQuery(void* stream, int* status) {
  return call(__func__, [&] {
    check_health(current());
    *status = own_queue(stream).idle() ? 0 : 1;
  });
}

ACL_EXPORT int aclrtCreateEventExWithFlag(void** handle, std::uint32_t flags) {
  return call(__func__, [&] {
    require(flags != 0 && (flags & ~(kSync | kProgress | kTimeLine)) == 0, "unknown flags");
    std::unique_ptr<Event> event(new Event{&current(), flags});
    *handle = event.get();
    the<Events>()[*handle] = std::move(event);
  });
}

ACL_EXPORT int aclrtDestroyEvent(void* handle) {
  return call(__func__, [&] {
    const Event& event = event_of(handle);
    if (event.slot) --event.context->event_slots;
    the<Events>().erase(handle);
  });
}

ACL_EXPORT int aclrtRecordEvent(void* handle, void* stream) {
  return call(__func__, [&] {
    Event& event = event_of(handle);
    Queue& queue = queue_of(stream);
    require(event.context == &current(), "the event is of another device");
    if ((event.flags & kSync) != 0 && !event.slot) {
      require(event.context->event_slots < (is_310p() ? 1023 : 65536),
              "no event slot is free, so this would block");
      ++event.context->event_slots;
      event.slot.emplace("event slot");
    }
    event.fence = queue.record();
  });
}

ACL_EXPORT int aclrtStreamWaitEvent(void* stream, void* handle) {
  return call(__func__, [&] {
    Queue& queue = queue_of(stream);  // The event must outlast this, which may block.
    const Event& event = event_of(handle);
    require((event.flags & kSync) != 0, "the event was made without ACL_EVENT_SYNC");
    require(event.context == &current(), "the event is of another device");
    queue.wait(event.fence);
  });
}

ACL_EXPORT int aclrtQueryEventStatus(void* handle, int* status) {
  return call(__func__, [&] {
    const Event& event = event_of(handle);
    check_health(*event.context);
    *status = reached(event.fence) ? 1 : 0;
  });
}

ACL_EXPORT int aclrtEventGetTimestamp(void* handle, std::uint64_t* microseconds) {
  return call(__func__, [&] {
    const Event& event = event_of(handle);
    require((event.flags & kTimeLine) != 0, "the event was made without ACL_EVENT_TIME_LINE");
    require(event.fence && reached(event.fence), "the event is not complete", 107006);
    *microseconds = (*event.fence)->time_since_epoch() / std::chrono::microseconds(1);
  });
}

}  // namespace standin::ascend
