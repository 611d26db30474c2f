// What a worker does with a kernel of its own, and with graphs.

#include <algorithm>
#include <array>

#include "devhal/graph.h"
#include "devhal/kernel.h"
#include "soak/report.h"
#include "soak/worker.h"

namespace soak {

using devhal::Device;
using devhal::Tensor;

namespace {

const devhal::Kernel kScale("scale(const int* x, out int* y, int factor)",
                            "y[i] = (int)((unsigned)x[i] * (unsigned)factor);");

Tensor scaled_by_kernel(const Tensor& tensor, std::int32_t factor) {
  Tensor result = devhal::empty(tensor.shape(), tensor.dtype(), tensor.device());
  kScale({tensor, result, factor}, {.items = tensor.size()});
  return result;
}

Rows scaled_rows(const View& view, std::int32_t factor) {
  Rows rows(view.height());
  for (std::size_t row = 0; row < rows.size(); ++row) rows[row].add(view.rows[row], factor);
  set_state(rows, worst(view.rows));
  return rows;
}

/// Notes what `target += terms` does.
void add_rows(const View& target, const Rows& terms) {
  for (std::size_t row = 0; row < terms.size(); ++row) target.rows[row].add(terms[row]);
  set_state(target.rows, std::max(worst(target.rows), worst(terms)));
}

}  // namespace

bool Worker::has_kernels(Device device) const {
  return device.type() != devhal::DeviceType::ascend &&
         std::ranges::count(allowed_, &Worker::call_kernel, &Action::run) != 0;
}

bool Worker::call_kernel() {
  Cell* cell = pick([&](const Cell& other) { return has_kernels(other.tensor.device()); });
  if (cell == nullptr) return false;
  const View source = part_of(*cell);
  const auto factor = static_cast<std::int32_t>(random_.word());
  switch_stream(source.tensor.device());
  return keep_result(scaled_rows(source, factor), worst(source.rows),
                     [&] { return scaled_by_kernel(source.tensor, factor); });
}

std::vector<Worker::Update> Worker::choose_updates() {
  const Cell* first = pick(is_writable);
  if (first == nullptr) return {};
  const auto is_there = [device = computer(first->tensor.device())](const Cell& cell) {
    return computer(cell.tensor.device()) == device;
  };
  std::vector<Update> updates;
  for (std::int64_t left = 1 + random_.below(4); left != 0; --left) {
    const View target =
        part_of(*pick([&](const Cell& cell) { return is_there(cell) && is_writable(cell); }));
    Cell* origin = pick([&](const Cell& cell) { return is_there(cell) && can_fill(cell, target); });
    updates.push_back(
        {target, part_of(*origin, target.height()), static_cast<std::int32_t>(random_.word())});
  }
  return updates;
}

/// It goes through two temporaries, whose bytes the next update's may share.
void Worker::queue_update(const Update& update) {
  const Tensor& source = update.source.tensor;
  const Device device = source.device();
  switch_stream(device);
  const Tensor copied = devhal::empty(source.shape(), source.dtype(), device);
  copied.copy_(source);
  switch_stream(device);
  const Tensor term = has_kernels(device) && random_.one_in(2)
                          ? scaled_by_kernel(copied, update.factor)
                          : copied * update.factor;
  switch_stream(device);
  update.target.tensor += term;
}

void Worker::step_between_replays() {
  static constexpr std::array kChoices = {&Worker::read,   &Worker::fill,      &Worker::copy,
                                          &Worker::launch, &Worker::configure, &Worker::inject};
  const auto action = std::ranges::find(allowed_, random_.of(kChoices), &Action::run);
  if (action != allowed_.end()) take(*action);
}

/// Captures updates and a result, and replays them on any streams, between other uses of the same
/// tensors. The graph is dropped with replays still queued.
bool Worker::replay_graph() {
  const std::vector<Update> updates = choose_updates();
  if (updates.empty()) return false;
  const View& last = updates.back().target;
  devhal::Graph graph;
  std::optional<Tensor> result;
  const Outcome captured = round_.attempt([&] {
    graph = devhal::Graph([&] {
      for (const Update& update : updates) queue_update(update);
      result = last.tensor * 3;
    });
  });
  if (captured != Outcome::done) return false;

  Rows result_rows;
  for (std::int64_t left = 1 + random_.below(5); left != 0; --left) {
    while (random_.one_in(2)) step_between_replays();
    const Outcome outcome = round_.attempt([&] { graph.replay(stream(last.tensor.device())); });
    if (outcome == Outcome::broken) {
      for (const Update& update : updates) set_state(update.target.rows, Row::State::unknown);
    }
    if (outcome != Outcome::done) return false;
    for (const Update& each : updates) add_rows(each.target, scaled_rows(each.source, each.factor));
    result_rows = scaled_rows(last, 3);
    count("replays");
  }
  keep({*result, result_rows});
  return true;
}

}  // namespace soak
