#include "base/last_error.h"

#include <mutex>

#include "base/lifecycle.h"
#include "base/spin.h"
#include "devhal/error.h"

namespace devhal {
namespace detail {
namespace {

using Message = std::optional<std::string>;

thread_local int quiet_depth = 0;
thread_local bool thread_is_ending = false;  // Exit handlers run after a thread's destructors.

struct OfThread {
  ~OfThread() { thread_is_ending = true; }
  Message message;
};
thread_local OfThread of_thread;

constinit SpinLock process_lock;

Message& of_process() {
  static auto* const message = new Message;
  return *message;
}

HeldAcrossFork last_error_across_fork(process_lock);

}  // namespace

void note_error(const std::string& message) noexcept {
  if (quiet_depth > 0) return;
  try {
    if (!thread_is_ending) of_thread.message = message;
    const std::lock_guard lock(process_lock);
    of_process() = message;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the error itself goes on.
  }
}

Message last_error_of_thread() { return thread_is_ending ? Message() : of_thread.message; }

Message last_error_of_process() {
  const std::lock_guard lock(process_lock);
  return of_process();
}

QuietErrors::QuietErrors() { ++quiet_depth; }
QuietErrors::~QuietErrors() { --quiet_depth; }

bool errors_are_quiet() noexcept { return quiet_depth > 0; }

}  // namespace detail

Error::Error(const std::string& message) : std::runtime_error(message) {
  detail::note_error(message);
}

}  // namespace devhal
