#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "devhal/export.h"

// For the language front ends that ship with the library. Not a stable interface.

namespace devhal {
class Device;
class MemPool;
class Stream;
}  // namespace devhal

namespace devhal::detail {

/// A running line and the lines that called it, outwards, as numbers from `add_site`; then zeros.
using CallStack = std::array<std::uint32_t, 4>;
/// Stands for the running line of a thread that runs only libraries' code.
inline constexpr std::uint32_t kLibrarySite = 1;

/// How the runtime lives with an interpreter. Any thread may call each of these, whether or not
/// the interpreter knows it.
struct Frontend {
  /// What the running task has selected, or null. A thread's own guards take precedence.
  const Device* (*selected_device)() noexcept;
  const Stream* (*selected_stream)(const Device& device) noexcept;
  /// It needs no lock. Without the interpreter's, or for a `foreign` library's tensor, only a block
  /// that the running task itself has entered counts.
  const MemPool* (*selected_mem_pool)(bool foreign) noexcept;
  /// Releases the interpreter's lock. Returns null if this thread does not hold it.
  void* (*unlock)() noexcept;
  void (*relock)(void* token) noexcept;
  /// Called now and then during a wait. Throws to end it.
  void (*check_interrupt)();
  /// Frees what it can, before an allocation fails.
  void (*collect_garbage)();
  /// Up to `depth` of the user's running lines. Runs none of the user's code.
  CallStack (*call_stack)(std::size_t depth) noexcept;
  /// The running task's innermost range, from `begin_range`, or 0. Takes no lock.
  std::uint64_t (*trace_range)() noexcept;
  /// A number that tells this thread's tasks apart, and its garbage collector from them all, so
  /// that each has its own capture. It needs no lock.
  std::uintptr_t (*running_task)() noexcept;

  // A thread in another library's code may hold a lock that the interpreter's running thread is
  // waiting for. So for it these never wait long for the interpreter's lock, and may do nothing.
  bool (*holds_lock)() noexcept;
  void (*collect_garbage_aside)();
  CallStack (*call_stack_aside)(std::size_t depth) noexcept;
};

/// Gives the same number for a front end that goes through the C ABI. It lasts until this thread's
/// next call, and 0 takes it back.
DEVHAL_API void name_running_task(std::uintptr_t task) noexcept;
/// Whether this thread or task is capturing a graph.
DEVHAL_API bool is_capturing();

/// `frontend` must live for ever.
DEVHAL_API void install_frontend(const Frontend* frontend);

}  // namespace devhal::detail
