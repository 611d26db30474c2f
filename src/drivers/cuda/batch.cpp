#include "drivers/cuda/batch.h"

namespace devhal::detail::cuda {

CudaBatch::~CudaBatch() {
  clean_up(gpu_.context, [&](const cu::Api& api) {
    for (const auto& [equipment, entry] : entries_) {
      if (entry.graph != nullptr) api.cuGraphExecDestroy(entry.graph);
    }
  });
}

cu::GraphExec CudaBatch::graph_for(const Equipment& equipment,
                                   const std::function<void(cu::Stream)>& give) {
  constexpr int kMostCaptures = 3;
  Entry& entry = entries_[&equipment];
  if (entry.graph != nullptr || entry.calls > kMostCaptures) return entry.graph;
  const std::shared_lock no_drain(gpu_.draining, std::try_to_lock);
  // The first run loads the kernels and clears the scratch memory, which a graph must not repeat.
  if (no_drain && entry.calls++ != 0) entry.graph = capture(give);
  return entry.graph;
}

/// On a stream of its own, since other threads may query the real one. Another library's wait for
/// the whole device ruins a capture, which then gives null.
cu::GraphExec CudaBatch::capture(const std::function<void(cu::Stream)>& give) const {
  const CurrentBesideCapture cuda(gpu_.context);
  const QuietErrors quiet;
  cu::Stream stream = nullptr;
  cuda->cuStreamCreateWithPriority(&stream, cu::kStreamNonBlocking, 0);
  cu::Graph graph = nullptr;
  cu::GraphExec ready = nullptr;
  if (cuda->cuStreamBeginCapture_v2.attempt(stream, cu::CaptureMode::relaxed) ==
      cu::Result::success) {
    bool whole = false;
    ignoring_errors([&] {
      give(stream);
      whole = true;
    });
    if (cuda->cuStreamEndCapture.attempt(stream, &graph) != cu::Result::success) graph = nullptr;
    if (whole && graph != nullptr &&
        cuda->cuGraphInstantiateWithFlags.attempt(&ready, graph, 0) != cu::Result::success) {
      ready = nullptr;
    }
  }
  if (graph != nullptr) cuda->cuGraphDestroy.attempt(graph);
  cuda->cuStreamDestroy_v2.attempt(stream);
  return ready;
}

}  // namespace devhal::detail::cuda
