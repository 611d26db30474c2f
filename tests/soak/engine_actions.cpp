// What a worker does with tensors that grow, and with pools that sleep. Their tensors then join its
// others, and so meet every other action.

#include <cstring>

#include "devhal/error.h"
#include "devhal/mem_pool.h"
#include "soak/report.h"
#include "soak/worker.h"

namespace soak {

using devhal::Device;
using devhal::DType;
using devhal::Tensor;

Cell Worker::copy_of(const View& source, Device device) {
  const devhal::Shape& shape = source.tensor.shape();
  const bool grows = device.type() != devhal::DeviceType::cpu_shared && random_.one_in(2);
  switch_stream(device);
  Cell cell{grows ? tensor_across_pages(shape, device) : empty(shape, DType::int32, device),
            source.model()};
  for (std::int64_t row = 0; row < source.height(); ++row) {
    const auto write_row = [&] {
      if (grows) cell.tensor.slice(0, row + 1).commit();
      switch_stream(device);
      cell.tensor[row].copy_(source.tensor[row]);
    };
    write_row();
    if (!grows || !random_.one_in(3)) continue;
    cell.tensor.slice(row, source.height()).decommit();  // With its copy still queued.
    write_row();
  }
  return cell;
}

/// Somewhere in a larger tensor, of which nothing is committed.
Tensor Worker::tensor_across_pages(const devhal::Shape& shape, Device device) {
  const std::int64_t size = shape[0] * shape[1];
  const std::int64_t first =
      std::max<std::int64_t>(0, (1 << 19) * random_.below(2) - random_.below(size));
  return empty_uncommitted({first + size}, DType::int32, device)
      .slice(first, first + size)
      .reshape(shape);
}

bool Worker::grow() {
  Cell* origin = pick();
  if (origin == nullptr) return false;
  const View source = part_of(*origin);
  std::optional<Cell> cell;
  if (round_.attempt([&] { cell = copy_of(source, random_.of(round_.devices)); }) != Outcome::done)
    return false;
  keep(std::move(*cell));
  return true;
}

bool Worker::sleep() {
  if (cells_.empty()) return false;
  const devhal::MemPool pool;
  const Device device = random_.of(round_.devices);
  if (device.type() == devhal::DeviceType::cpu_shared) return false;  // It joins no pool.
  std::vector<Cell> sleepers;
  std::optional<Tensor> ballast;  // With this, the others are too many bytes to lodge.
  const Outcome made = round_.attempt([&] {
    const devhal::MemPoolGuard guard(pool);
    if (random_.one_in(2)) ballast = empty({(1 << 18) - 256}, DType::int32, device);
    for (std::int64_t left = 1 + random_.below(3); left != 0; --left)
      sleepers.push_back(copy_of(part_of(*pick()), device));
  });
  if (made != Outcome::done) return false;

  const bool kept = random_.one_in(2);
  bool movable = true;
  const Outcome slept = round_.attempt([&] {
    try {
      pool.sleep(kept);
    } catch (const devhal::DeviceError& error) {
      if (std::strstr(error.what(), "cannot move") == nullptr) throw;
      movable = false;
    }
  });
  const bool asleep = slept == Outcome::done && movable;
  require(pool.is_asleep() == asleep, "a sleep has left its pool in the wrong state");
  require(!asleep || pool.memory_stats().allocated == 0, "a sleeping pool holds memory");
  while (random_.one_in(2)) step_between_replays();
  if (random_.one_in(2)) ballast.reset();
  if (random_.one_in(4)) sleepers.pop_back();
  for (int tries = 0; round_.attempt([&] { pool.wake(); }) != Outcome::done; ++tries) {
    if (tries == 2) return false;
  }
  for (Cell& cell : sleepers) {
    if (asleep && !kept) set_state(cell.rows, Row::State::poisoned);
    keep(std::move(cell));
  }
  return asleep;
}

}  // namespace soak
