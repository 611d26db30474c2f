// Stream capture and graphs.

#include <algorithm>
#include <utility>

#include "standins/cuda/state.h"

using namespace standin;
using namespace standin::cuda;

struct CUgraph_st : Owned {
  explicit CUgraph_st(std::vector<Work> work) : Owned("graph"), work(std::move(work)) {}

  std::vector<Work> work;
};

struct CUgraphExec_st : Owned {
  explicit CUgraphExec_st(const CUgraph_st& graph) : Owned("executable graph"), work(graph.work) {}

  std::vector<Work> work;
  Fence last_launch;  ///< CUDA runs the launches of one graph in turn, on whichever streams.
};

namespace {

thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

Handles<CUgraph_st>& graphs() { return the<Handles<CUgraph_st>>(); }
Handles<CUgraphExec_st>& executables() { return the<Handles<CUgraphExec_st>>(); }

}  // namespace

namespace standin::cuda {

void submit(CUstream handle, Work work, int status_if_ruined) {
  std::optional<Capture>& capture = stream_of(handle).capture;
  if (!capture || capture->global) return work(queue_of(handle));
  refuse_unless(!capture->ruined, status_if_ruined);
  capture->work.push_back(std::move(work));
}

void require_safe_under_capture() {
  const auto binds_all_threads = [](const auto& entry) {
    return entry.second.capture && entry.second.capture->global;
  };
  require(capture_mode != CU_STREAM_CAPTURE_MODE_GLOBAL ||
              std::ranges::none_of(state().streams, binds_all_threads),
          "this call ruins a graph capture that is under way",
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

}  // namespace standin::cuda

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return call(__func__, Needs::context, [&] {
    require(mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && state().streams.contains(stream),
            "the stand-in captures only created streams, in the global or the relaxed mode");
    require(!stream_of(stream).capture, "the stream is already capturing");
    stream_of(stream).capture = Capture{.global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL};
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return call(__func__, Needs::context, [&] {
    std::optional<Capture> capture = std::exchange(stream_of(stream).capture, std::nullopt);
    if (!capture) throw Misuse{"the stream is not capturing"};
    *graph = nullptr;
    refuse_unless(!capture->ruined, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (capture->global) return;
    *graph = graphs().add(std::make_unique<CUgraph_st>(std::move(capture->work)));
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call(__func__, Needs::context, [&] {
    const std::optional<Capture>& capture = stream_of(stream).capture;
    *status = !capture          ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->ruined ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call(__func__, Needs::initialization, [&] { std::swap(*mode, capture_mode); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  return call(__func__, Needs::context, [&] {
    require_safe_under_capture();
    require(flags == 0, "the flags are not 0");
    graphs()[graph].require_current();
    refuse_unless(has_spare_memory(), CUDA_ERROR_OUT_OF_MEMORY);
    *executable = executables().add(std::make_unique<CUgraphExec_st>(*graph));
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return call(__func__, Needs::context, [&] {
    Queue& queue = queue_of(stream);
    executables()[executable].require_current();
    queue.wait(executable->last_launch);
    for (const Work& work : executable->work) work(queue);
    executable->last_launch = queue.record();
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call(__func__, Needs::initialization, [&] {
    require_safe_under_capture();
    executables()[executable].require_current();
    executables().destroy(executable);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call(__func__, Needs::initialization, [&] {
    graphs()[graph].require_current();
    graphs().destroy(graph);
  });
}
