#pragma once

#include <cstdint>

#include "devhal/export.h"

// For the language front ends that ship with the library. Not a stable interface.

namespace devhal::detail {

class Selection;

/// How the runtime lives with an interpreter. Any thread may call each of these, whether or not
/// the interpreter knows it.
struct Frontend {
  /// The running task's selection, or null. A thread's own guards take precedence.
  const Selection* (*selection)() noexcept;
  /// Releases the interpreter's lock. Returns null if this thread does not hold it.
  void* (*unlock)() noexcept;
  void (*relock)(void* token) noexcept;
  /// Called now and then during a wait. Throws to end it.
  void (*check_interrupt)();
  /// Frees what it can, before an allocation fails.
  void (*collect_garbage)();
  /// The user's running line, from `add_site`, or 0. Runs none of the user's code.
  std::uint32_t (*call_site)() noexcept;
};

/// `frontend` must live for ever.
DEVHAL_API void install_frontend(const Frontend* frontend);

}  // namespace devhal::detail
