// Streams and events.

#include <algorithm>
#include <utility>

#include "standins/cuda/state.h"

using namespace standin;
using namespace standin::cuda;

struct CUevent_st : Owned {
  explicit CUevent_st(unsigned flags) : Owned("event"), flags(flags) {}

  unsigned flags;
  Fence fence;
};

namespace standin::cuda {
namespace {

Handles<CUevent_st>& events() { return the<Handles<CUevent_st>>(); }

std::shared_ptr<Queue> open_queue() {
  CUctx_st& context = current();
  std::erase_if(context.queues, [](const auto& old) { return old.expired(); });
  std::shared_ptr<Queue> queue = Queue::open(context.health);
  context.queues.push_back(queue);
  return queue;
}

Queue& uncaptured_queue(CUstream handle) {
  const Stream& stream = stream_of(handle);
  require(!stream.capture, "the work would be captured into a graph, and not run",
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return *stream.queue;
}

Stream& any_stream(CUstream handle) {
  require(handle != CU_STREAM_PER_THREAD, "the stand-in has no per-thread stream");
  if (handle == nullptr || handle == CU_STREAM_LEGACY) {
    CUctx_st& context = current();
    if (!context.legacy_stream) context.legacy_stream = open_queue();
    return the<std::map<int, Stream>>()[context.device] = {&context, context.legacy_stream.get()};
  }
  const auto found = state().streams.find(handle);
  require(found != state().streams.end(), "the stream does not exist, or was destroyed",
          CUDA_ERROR_INVALID_HANDLE);
  return found->second;
}

void await(const Fence fence) {  // NOLINT(performance-unnecessary-value-param): outlives its event
  block_until([&] { return reached(fence); });
  refuse_unless(current().health.fault == 0, current().health.fault);
}

}  // namespace

Stream& stream_of(CUstream handle) {
  Stream& stream = any_stream(handle);
  require(stream.context == &current(), "the stream belongs to a context that is not current",
          CUDA_ERROR_INVALID_HANDLE);
  return stream;
}

Queue& queue_of(CUstream handle) {
  const std::shared_ptr<Queue> queue = uncaptured_queue(handle).shared_from_this();
  const auto most = static_cast<std::size_t>(setting("QUEUE_DEPTH", 1024));
  block_until([&] { return queue->depth() < most; });
  return uncaptured_queue(handle);
}

void stall() {
  std::vector<Fence>& pending = current().host_functions;
  std::erase_if(pending, reached);
  for (const Fence& fence : std::vector(pending)) await(fence);
}

}  // namespace standin::cuda

CUresult cuStreamCreateWithPriority(CUstream* result, unsigned flags, int priority) {
  return call(__func__, Needs::context, [&] {
    require(flags == CU_STREAM_NON_BLOCKING, "the stream would be tied to the legacy stream");
    refuse_unless(has_spare_memory(), CUDA_ERROR_OUT_OF_MEMORY);
    Queue* queue = open_queue().get();
    CUstream old = std::exchange(state().last_destroyed, nullptr);
    *result =
        old != nullptr && setting("REUSE_HANDLE", 0) != 0 ? old : reinterpret_cast<CUstream>(queue);
    state().streams[*result] = {&current(), queue, std::clamp(priority, -5, 0),
                                ++state().last_stream_id};
  });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return call(__func__, Needs::initialization, [&] {
    require(state().streams.contains(stream), "the stream cannot be destroyed");
    stream_of(stream).queue->close();
    state().streams.erase(stream);
    state().last_destroyed = stream;
  });
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return call(__func__, Needs::context, [&] { *priority = stream_of(stream).priority; });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return call(__func__, Needs::context, [&] {
    uncaptured_queue(stream);
    *id = stream_of(stream).id;
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call(__func__, Needs::context, [&] { *context = any_stream(stream).context; });
}

CUresult cuStreamQuery(CUstream stream) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    refuse_unless(uncaptured_queue(stream).idle(), CUDA_ERROR_NOT_READY);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    await(uncaptured_queue(stream).record());
  });
}

CUresult cuCtxSynchronize() {
  return call(__func__, Needs::context, [&] {
    bool captured = false;
    for (auto& [handle, stream] : state().streams) {
      if (stream.context == &current() && stream.capture) captured = stream.capture->ruined = true;
    }
    refuse_unless(!captured, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    std::vector<Fence> ends;
    for (const std::weak_ptr<Queue>& each : current().queues) {
      if (const auto queue = each.lock(); queue && !queue->idle()) ends.push_back(queue->record());
    }
    for (const Fence& end : ends) await(end);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return call(__func__, Needs::context, [&] {
    require(flags == CU_EVENT_WAIT_DEFAULT, "the flags are for graphs");
    queue_of(stream).wait(events()[event].fence);
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return call(__func__, Needs::context, [&] {
    queue_of(stream).push("host function", [=] { function(data); });
    current().host_functions.push_back(queue_of(stream).record());
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return call(__func__, Needs::context, [&] {
    require(flags <= CU_EVENT_BLOCKING_SYNC + CU_EVENT_DISABLE_TIMING, "unknown flags");
    *event = events().add(std::make_unique<CUevent_st>(flags));
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return call(__func__, Needs::initialization, [&] {
    events()[event].require_current();
    events().destroy(event);
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call(__func__, Needs::context, [&] {
    events()[event].require_current();
    event->fence = queue_of(stream).record();
  });
}

CUresult cuEventQuery(CUevent event) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    events()[event].require_current();
    refuse_unless(reached(event->fence), CUDA_ERROR_NOT_READY);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return call(__func__, Needs::context, [&] {
    for (CUevent event : {start, end}) {
      events()[event].require_current();
      require(event->fence && (event->flags & CU_EVENT_DISABLE_TIMING) == 0,
              "an event is untimed, or was never recorded", CUDA_ERROR_INVALID_HANDLE);
      refuse_unless(reached(event->fence), CUDA_ERROR_NOT_READY);
    }
    *milliseconds = std::chrono::duration<float, std::milli>(**end->fence - **start->fence).count();
  });
}
