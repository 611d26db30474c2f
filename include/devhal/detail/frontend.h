#pragma once

#include <optional>
#include <vector>

#include "devhal/device.h"
#include "devhal/export.h"
#include "devhal/stream.h"

// For the language front ends that ship with the library. Not a stable interface.

namespace devhal::detail {

/// The device and streams that one thread or task has selected, with the scopes that it is in.
class DEVHAL_API Selection {
 public:
  void enter(Device device);
  void enter(const Stream& stream);
  /// Undoes the latest `enter`. Throws ValueError if there is none.
  void leave();
  void set_stream(const Stream& stream);

  const std::optional<Device>& device() const { return device_; }
  /// Null if none is selected for the device.
  const Stream* stream(Device device) const {
    for (const Choice& choice : streams_) {
      if (choice.device == device) return &*choice.stream;
    }
    return nullptr;
  }

 private:
  struct Choice {
    Device device;
    std::optional<Stream> stream;
  };
  struct Scope {
    std::optional<Device> outer_device;
    std::optional<Choice> outer_stream;
  };

  void choose(Choice choice);

  std::optional<Device> device_;
  std::vector<Choice> streams_;
  std::vector<Scope> scopes_;
};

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
};

/// `frontend` must live for ever.
DEVHAL_API void install_frontend(const Frontend* frontend);

/// Prepares for exit, in place of the library's own exit handler, and prints the failures that
/// nobody saw. A normal exit drains the queues. An `abrupt` one, or one that is interrupted, drops
/// the work that has not started and gives the rest two seconds.
DEVHAL_API void prepare_exit(bool abrupt) noexcept;

}  // namespace devhal::detail
