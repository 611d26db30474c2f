#pragma once

#include <memory>
#include <optional>

#include "devhal/device.h"
#include "devhal/export.h"

namespace devhal {

class Stream;

namespace detail {
struct EventState;
}

/// How an `Event` is made.
struct EventOptions {
  /// The event takes the time when its stream reaches it, for `elapsed_time`.
  bool enable_timing = false;
  /// `synchronize` sleeps at once. Otherwise it first spins, for 0.1 ms on CPU and 20 ms on an
  /// accelerator (2 ms if that computes on the host's cores).
  bool blocking = false;
};

/// A place in a stream. Copies are the same event, and any thread may use it.
/// An event that was never recorded is complete.
class DEVHAL_API Event {
 public:
  /// Makes an event that has not been recorded.
  explicit Event(EventOptions options = {});

  /// Marks the end of the work queued so far. Later records must be on the same device.
  void record(const Stream& stream);
  /// The same, on the current stream.
  void record();
  /// Makes the stream's later work run after the latest record. The host does not wait.
  void wait(const Stream& stream) const;
  /// The same, for the current stream.
  void wait() const;

  /// Whether the work before the latest record is complete. It reports no failure.
  bool query() const;
  /// Waits for that work. Throws DeviceError if some failed, or TimeoutError.
  void synchronize(Timeout timeout = {}) const;
  /// Milliseconds from this event to `end`; negative if `end` came first. Both must be timed,
  /// recorded and complete. They may be on different streams of one device.
  double elapsed_time(const Event& end) const;

  /// The options that it was made with.
  EventOptions options() const;
  /// Whether it has ever been recorded.
  bool recorded() const;
  /// Where it was recorded. Empty if it never was.
  std::optional<Device> device() const;

 private:
  friend struct detail::EventState;

  std::shared_ptr<detail::EventState> state_;
};

}  // namespace devhal
