#pragma once

#include <array>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "standins/common/memory.h"
#include "standins/cuda/user_kernel.h"

// Runs the driver's own kernel source on the host, one CUDA thread after another. A kernel with
// barriers is a coroutine, which each thread leaves at every barrier.

namespace standin::cuda {

struct HostKernel {
  void (*thread)(const void* arguments);
  std::size_t argument_bytes;
  unsigned most_threads;
};

/// Null if the source has no such kernel.
const HostKernel* find_kernel(std::string_view name);

/// Call it without the lock. Throws Misuse at a bad access or a barrier that not all threads meet.
void run_grid(const HostKernel& kernel, Dim grid, Dim block, const void* arguments, int device,
              Lease& lease);

/// The thread that is running. Grids run one at a time.
struct Running {
  Dim thread, block, grid;
  std::array<Lease::Window, 4> windows;
  std::coroutine_handle<> at_barrier;
  int barrier_line = 0;
};

extern Running running;

/// Where the host finds a naturally aligned object in device memory.
std::byte* translate(std::uintptr_t address, std::size_t bytes);

struct Barrier : std::suspend_always {
  int line;

  void await_suspend(std::coroutine_handle<> thread) const {
    running.at_barrier = thread;
    running.barrier_line = line;
  }
};

/// Notes the exception being handled, which `run_grid` throws once the thread has returned.
void note_thread_failure();

struct KernelCoroutine {
  struct promise_type {
    void get_return_object() {}
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { note_thread_failure(); }
  };
};

}  // namespace standin::cuda
