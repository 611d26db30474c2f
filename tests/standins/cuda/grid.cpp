#include "standins/cuda/grid.h"

#include <algorithm>
#include <exception>
#include <mutex>
#include <utility>

#include "standins/cuda/state.h"

namespace standin::cuda {
namespace {

struct Grid {
  const HostKernel& kernel;
  const void* arguments;
  int device;
  Lease& lease;
  std::exception_ptr failure = {};
  std::size_t windows_opened = 0;
};

Grid* grid_under_way = nullptr;

/// Threads take turns in both directions, so that a missing barrier changes the result.
void run_block(Grid& grid, unsigned threads, bool backwards) {
  std::vector<std::pair<unsigned, std::coroutine_handle<>>> waiting, next;
  int line = 0;
  const auto take_turn = [&](unsigned thread, std::coroutine_handle<> resumed) {
    running.thread.x = thread;
    running.at_barrier = nullptr;
    resumed ? resumed.resume() : grid.kernel.thread(grid.arguments);
    if (grid.failure) std::rethrow_exception(grid.failure);
    if (!running.at_barrier) return;
    require(next.empty() || running.barrier_line == line, "threads wait at different barriers");
    line = running.barrier_line;
    next.emplace_back(thread, running.at_barrier);
  };

  for (unsigned i = 0; i < threads; ++i) take_turn(backwards ? threads - 1 - i : i, nullptr);
  while (!next.empty()) {
    require(next.size() == threads, "some threads of a block never reach a barrier");
    waiting.assign(next.rbegin(), next.rend());
    next.clear();
    for (const auto& [thread, handle] : waiting) take_turn(thread, handle);
  }
}

}  // namespace

Running running;

void note_thread_failure() { grid_under_way->failure = std::current_exception(); }

std::byte* translate(std::uintptr_t address, std::size_t bytes) {
  require((address & (bytes - 1)) == 0, "a load or store is misaligned",
          CUDA_ERROR_MISALIGNED_ADDRESS);
  for (const Lease::Window& window : running.windows) {
    const std::size_t offset = address - window.begin;
    if (offset < window.bytes && bytes <= window.bytes - offset) return window.host + offset;
  }
  const auto lock = take_lock();
  Grid& grid = *grid_under_way;
  running.windows[grid.windows_opened++ % running.windows.size()] =
      grid.lease.window(grid.device, address);
  return grid.lease.resolve(grid.device, address, bytes);
}

void run_grid(const HostKernel& kernel, Dim size, Dim block, const void* arguments, int device,
              Lease& lease) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  Grid grid{kernel, arguments, device, lease};
  grid_under_way = &grid;
  running = {};
  running.grid = size;
  static bool backwards = false;
  backwards = !backwards;
  const std::uint64_t blocks = std::uint64_t{size.x} * size.y;
  for (std::uint64_t i = 0; i < blocks; ++i) {
    const std::uint64_t index = backwards ? blocks - 1 - i : i;
    running.block = {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x)};
    run_block(grid, block.x, backwards == (index % 2 == 0));
  }
}

}  // namespace standin::cuda
