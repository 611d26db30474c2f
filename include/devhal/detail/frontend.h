#pragma once

#include <optional>
#include <vector>

#include "devhal/device.h"
#include "devhal/export.h"
#include "devhal/stream.h"
#include "devhal/tensor.h"

// For the language front ends that ship with the library. Not a stable interface.

namespace devhal::detail {

/// The device and streams that one thread or task has selected, with the scopes that it is in.
class DEVHAL_API Selection {
 public:
  /// `owner` tells the scope from others, since generators may leave theirs out of order.
  void enter(const void* owner, Device device);
  void enter(const void* owner, const Stream& stream);
  /// Ends the owner's latest scope. Throws ValueError if it has none.
  void leave(const void* owner);
  /// Lasts until the end of the innermost scope that chose a stream of that device.
  void set_stream(const Stream& stream);

  /// Each is null if there is no such choice.
  const Device* device() const {
    return choices_.empty() || choices_.back().owner == nullptr ? nullptr : &choices_.back().device;
  }
  const Stream* stream(Device device) const {
    for (auto choice = choices_.rbegin(); choice != choices_.rend(); ++choice) {
      if (choice->stream && choice->device == device) return &*choice->stream;
    }
    return nullptr;
  }

 private:
  struct Choice {
    const void* owner;
    Device device;
    std::optional<Stream> stream;
  };

  /// First the streams that were set outside any scope, with no owner; then the scopes, inwards.
  std::vector<Choice> choices_;
};

/// The block of memory under a tensor. All zero for an empty tensor.
struct BlockInfo {
  const void* identity = nullptr;
  std::size_t bytes = 0;
  std::size_t references = 0;
};

DEVHAL_API BlockInfo block_of(const Tensor& tensor);
/// Waits for all work queued on that block, and reports no failure. A stream's thread does not.
DEVHAL_API void await_uses(const Tensor& tensor);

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
  void (*collect_garbage)();
  /// The user's running line, from `add_site`, or 0. Runs none of the user's code.
  std::uint32_t (*call_site)();
};

/// The number of a source line: the same for the same line, and 0 once there are too many.
DEVHAL_API std::uint32_t add_site(const std::string& file, int line, const std::string& function);

DEVHAL_API bool is_tracing() noexcept;
/// From a launched function: gives it a name in the trace.
DEVHAL_API void name_running_function(std::string_view name);
/// Reads "4096" or "512MiB". Throws ValueError, which begins with `what`.
DEVHAL_API std::size_t parse_size(std::string_view what, std::string_view text);

/// `frontend` must live for ever.
DEVHAL_API void install_frontend(const Frontend* frontend);

/// Prepares for exit, in place of the library's own exit handler, and prints the failures that
/// nobody saw. A normal exit drains the queues. An `abrupt` one, or one that is interrupted, drops
/// the work that has not started and gives the rest two seconds. Returns whether all work ran.
DEVHAL_API bool prepare_exit(bool abrupt) noexcept;

}  // namespace devhal::detail
