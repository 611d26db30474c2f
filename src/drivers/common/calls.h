#pragma once

#include <exception>
#include <functional>
#include <string>

#include "base/last_error.h"

namespace devhal::detail {

class Marker;

/// Spans every use of a vendor's libraries that `halt_calls` must see.
class Call {
 public:
  Call();
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
};

/// Waits for other threads to leave their calls. Any that begins another sleeps for ever.
void halt_calls() noexcept;

/// For calls at exit, when a vendor's thread-local variables on this thread may be destroyed.
/// `work` may call whenever this thread may, even after this thread's `halt_calls`.
void call_on_fresh_thread(const std::function<void()>& work);

/// Waits by polling, so that the thread is outside the vendor's code when the process exits.
void poll_until(const std::function<bool()>& done);
void block_until_complete(Marker& marker);

/// Throws an OutOfMemoryError that does not become `last_error()`, since the runtime will try
/// again.
[[noreturn]] void throw_out_of_memory(const std::string& message);

/// Runs a step that gives something back. That fails only after a fault, a fork or the vendor's
/// own exit handler, when there is nothing left to do.
template <class Step>
void ignoring_errors(Step step) noexcept {
  const QuietErrors quiet;
  try {
    step();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace devhal::detail
