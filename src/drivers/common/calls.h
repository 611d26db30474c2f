#pragma once

#include <functional>

namespace devhal::detail {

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

/// Waits by polling, so that the thread is outside the vendor's code when the process exits.
void poll_until(const std::function<bool()>& done);

}  // namespace devhal::detail
