#include "devhal/graph.h"

#include <atomic>

#include "base/text.h"
#include "graph/builder.h"
#include "runtime/selection.h"

namespace devhal {
namespace detail {

struct GraphState {
  enum class Stage : std::uint8_t { empty, changing, capturing, ready };

  GraphState() = default;
  ~GraphState() { cancel(); }
  GraphState(const GraphState&) = delete;
  GraphState& operator=(const GraphState&) = delete;

  static const std::shared_ptr<GraphState>& of(const Graph& graph) { return graph.state_; }

  /// Whoever succeeds may change the other members, and then sets the next stage.
  bool leave(Stage from) { return stage.compare_exchange_strong(from, Stage::changing); }
  Replayer* ready() const { return stage == Stage::ready ? replayer.get() : nullptr; }

  void cancel() noexcept {
    if (!leave(Stage::capturing)) return;
    close_capture(*builder);
    forget();
  }
  void forget() noexcept {
    builder.reset();
    stage = Stage::empty;
  }

  std::atomic<Stage> stage{Stage::empty};
  std::shared_ptr<GraphBuilder> builder;
  std::shared_ptr<Replayer> replayer;
  GraphMemory memory;
};

bool owns_its_functions(const Graph& graph) noexcept {
  const std::shared_ptr<GraphState>& state = GraphState::of(graph);
  return state.use_count() == 1 && state->ready() != nullptr && state->replayer.use_count() == 1;
}

}  // namespace detail

using namespace detail;
using Stage = GraphState::Stage;

Graph::Graph() : state_(std::make_shared<GraphState>()) {}

void Graph::begin_capture() {
  require_host_thread("Graph");
  if (!state_->leave(Stage::empty)) {
    throw ValueError("Graph: a graph is captured only once; make a new one");
  }
  try {
    state_->builder = std::make_shared<GraphBuilder>();
    // A count of its own, by which `close_capture` sees that the builder is no longer in use.
    open_capture({state_->builder.get(), [kept = state_->builder](Capture* /*capture*/) {}});
  } catch (...) {
    state_->forget();
    throw;
  }
  state_->stage = Stage::capturing;
}

void Graph::end_capture() {
  if (!state_->leave(Stage::capturing)) throw ValueError("Graph: no capture is under way");
  try {
    if (!close_capture(*state_->builder)) {
      throw DeviceError("Graph: the capture began before a fork, and goes on only in the parent");
    }
    Captured captured = state_->builder->finish();
    GraphMemory memory = std::move(captured.memory);
    state_->replayer = std::make_shared<Replayer>(std::move(captured));
    state_->memory = std::move(memory);
  } catch (...) {
    state_->forget();
    throw;
  }
  state_->builder.reset();
  state_->stage = Stage::ready;
}

void Graph::cancel_capture() noexcept { state_->cancel(); }

void Graph::replay(const std::optional<Stream>& stream) const {
  Replayer* const replayer = state_->ready();
  if (replayer == nullptr) {
    throw ValueError(state_->stage == Stage::empty
                         ? "replay: the graph has captured nothing, or its capture failed"
                         : "replay: the graph is still being captured; end the capture first");
  }
  DeviceState* const device = replayer->device();
  if (device == nullptr) return;
  StreamState& state = stream ? Internals::state(*stream) : selected_state(*device);
  if (&state.device() != device) {
    throw ValueError(concat("replay: the stream belongs to ", state.device().device().str(),
                            ", so it cannot run a graph of ", device->device().str()));
  }
  replayer->replay(state, state_->memory);
}

std::size_t Graph::nbytes() const { return state_->ready() ? state_->ready()->nbytes() : 0; }

std::optional<Device> Graph::device() const {
  const Replayer* const replayer = state_->ready();
  if (replayer == nullptr || replayer->device() == nullptr) return {};
  return replayer->device()->device();
}

}  // namespace devhal
