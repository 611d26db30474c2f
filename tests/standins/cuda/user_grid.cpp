#include "standins/cuda/user_grid.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <span>

#include "standins/cuda/fiber.h"
#include "standins/cuda/state.h"

namespace standin::cuda {
namespace {

constexpr unsigned kWarp = 32;

enum class Stop { end, barrier, shuffle };

/// A thread of the block, and where it last stopped.
struct Thread {
  Fiber* fiber;
  Dim index;
  Stop stop = Stop::end;
  int site = 0;
  unsigned mask = 0, from = 0;
  unsigned long long given = 0, received = 0;
};

/// The grid that is running. Grids run one at a time, since `__shared__` variables are static.
struct Machine {
  std::deque<Fiber> fibers;
  const UserKernel* kernel = nullptr;
  const UserArguments* arguments = nullptr;
  UserThread view = {};
  Thread* thread = nullptr;
  bool backwards = false;
};

Machine& machine() { return the<Machine>(); }

void run_thread() {
  machine().kernel->run(&machine().view, machine().arguments->data());
  machine().thread->stop = Stop::end;
  machine().thread->site = 0;
}

void wait_at(Stop stop, int site) {
  machine().thread->stop = stop;
  machine().thread->site = site;
  Fiber::pause();
}

void barrier(int site) { wait_at(Stop::barrier, site); }

unsigned long long shuffle(int site, unsigned mask, unsigned long long value, unsigned from) {
  Thread& thread = *machine().thread;
  thread.mask = mask;
  thread.given = value;
  thread.from = from;
  wait_at(Stop::shuffle, site);
  return thread.received;
}

Dim position(std::uint64_t index, Dim size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

std::uint64_t volume(Dim size) { return std::uint64_t{size.x} * size.y * size.z; }

bool stopped_together(std::span<const Thread> threads) {
  return std::ranges::all_of(threads, [&](const Thread& thread) {
    return thread.stop == threads[0].stop && thread.site == threads[0].site;
  });
}

/// Runs a warp through its shuffles, up to a barrier or its end.
void run_warp(std::span<Thread> warp, bool backwards) {
  while (true) {
    for (std::size_t i = 0; i < warp.size(); ++i) {
      Thread& thread = warp[backwards ? warp.size() - 1 - i : i];
      machine().thread = &thread;
      machine().view.index = thread.index;
      thread.fiber->resume();
    }
    if (std::ranges::count(warp, Stop::shuffle, &Thread::stop) == 0) return;
    require(stopped_together(warp), "some threads of a warp never reach a shuffle");
    for (Thread& thread : warp) {
      require(thread.mask == UINT32_MAX && warp.size() == kWarp,
              "the stand-in knows only shuffles of a whole warp");
      thread.received = warp[thread.from].given;
    }
  }
}

/// Threads take turns in both directions, so that a missing barrier changes the result.
void run_block(std::span<Thread> threads, bool backwards) {
  const std::size_t warps = (threads.size() + kWarp - 1) / kWarp;
  do {
    for (std::size_t i = 0; i < warps; ++i) {
      const auto rest = threads.subspan(kWarp * (backwards ? warps - 1 - i : i));
      run_warp(rest.first(std::min<std::size_t>(rest.size(), kWarp)), backwards);
    }
    require(stopped_together(threads), "some threads of a block never reach a barrier");
    backwards = !backwards;
  } while (threads[0].stop != Stop::end);
}

}  // namespace

UserArguments for_host(const UserKernel& kernel, UserArguments arguments, int device,
                       Lease& lease) {
  for (unsigned i = 0; i < kernel.parameter_count; ++i) {
    const std::uintptr_t address = arguments[i], alignment = kernel.parameters[i].pointee_alignment;
    if (alignment == 0 || address == 0) continue;
    require(address % alignment == 0, "a pointer is misaligned", CUDA_ERROR_MISALIGNED_ADDRESS);
    // An empty view may begin where its mapping ends.
    const Lease::Window window =
        lease.window(device, owner_of(address) == kUnknown ? address - 1 : address);
    arguments[i] = reinterpret_cast<std::uintptr_t>(window.host) + (address - window.begin);
  }
  return arguments;
}

void run_grid(const UserKernel& kernel, Dim grid, Dim block, const UserArguments& arguments) {
  // The machine is made under the lock, since ThreadSanitizer cannot see a static's guard here.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  Machine& own = machine();
  own.kernel = &kernel;
  own.arguments = &arguments;
  own.view = {{}, {}, block, grid, barrier, shuffle};
  own.backwards = !own.backwards;
  std::vector<Thread> threads;
  for (std::size_t i = 0; i < volume(block); ++i) {
    if (i == own.fibers.size()) own.fibers.emplace_back(run_thread);
    threads.push_back({&own.fibers[i], position(i, block)});
  }
  try {
    for (std::uint64_t i = 0; i < volume(grid); ++i) {
      const std::uint64_t index = own.backwards ? volume(grid) - 1 - i : i;
      own.view.block_index = position(index, grid);
      run_block(threads, own.backwards == (index % 2 == 0));
    }
  } catch (const Misuse&) {
    own.fibers.clear();  // Some have stopped in the middle of the kernel.
    throw;
  }
}

}  // namespace standin::cuda
