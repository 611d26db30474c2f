#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>

#include "devhal/export.h"
#include "devhal/stream.h"

namespace devhal {

namespace detail {
struct GraphState;
}

/// Work that is recorded once and then replayed as one piece. It keeps alive all that it uses.
/// Copies are the same graph. Any thread may replay it, and dropping it does not wait.
///
///     std::optional<Tensor> y;
///     const Graph graph([&] { y = step(x); });  // Recorded, not run.
///     x.copy_(batch);
///     graph.replay();                           // Overwrites y.
class DEVHAL_API Graph {
 public:
  /// Makes a graph that has captured nothing yet.
  Graph();
  /// Captures the work that `queue_work` queues.
  template <std::invocable Function>
  explicit Graph(Function&& queue_work) : Graph() {
    begin_capture();
    queue_work();  // If it throws, the graph's end cancels the capture.
    end_capture();
  }

  /// From now on this thread's work, on any streams of one device, is recorded instead of run.
  /// Calls that wait for work or reach its memory throw DeviceError. A graph is captured once.
  void begin_capture();
  /// Plans the memory of the temporaries. If it throws, the capture is cancelled.
  void end_capture();
  /// Forgets the capture that is under way, if there is one. Another may begin.
  void cancel_capture() noexcept;

  /// Queues all the work on `stream`, or else on the current stream of the graph's device.
  ///
  /// A failure in a step poisons what that step should have written, and skips only the steps that
  /// read those bytes. The race checker and traces see a replay as one piece of work.
  void replay(const std::optional<Stream>& stream = {}) const;

  /// The size of the one block that holds the temporaries. A tensor keeps its own memory instead if
  /// it is still held when the capture ends, its address was taken, or a function uses it.
  std::size_t nbytes() const;
  /// Where its work runs. Nothing if it has none.
  std::optional<Device> device() const;

 private:
  friend struct detail::GraphState;

  std::shared_ptr<detail::GraphState> state_;
};

namespace detail {
/// For front ends: whether no other graph, copy of this one or queued replay shares its functions.
DEVHAL_API bool owns_its_functions(const Graph& graph) noexcept;
}  // namespace detail

}  // namespace devhal
