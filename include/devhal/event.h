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

struct EventOptions {
  bool enable_timing = false;
  /// `synchronize` sleeps at once. Otherwise it spins briefly first.
  bool blocking = false;
};

/// A place in a stream. Copies are the same event, and any thread may use it.
/// An event that was never recorded is complete.
class DEVHAL_API Event {
 public:
  explicit Event(EventOptions options = {});

  /// Captures the work queued so far. Later records must be on the same device.
  void record(const Stream& stream);
  void record();
  /// Makes the stream's later work run after the latest record. The host does not wait.
  void wait(const Stream& stream) const;
  void wait() const;

  bool query() const;
  void synchronize(Timeout timeout = {}) const;
  /// Signed milliseconds from this event to `end`. Both must be timed, recorded and complete.
  double elapsed_time(const Event& end) const;

  EventOptions options() const;
  bool recorded() const;
  /// Empty until it has been recorded.
  std::optional<Device> device() const;

 private:
  friend struct detail::EventState;

  std::shared_ptr<detail::EventState> state_;
};

}  // namespace devhal
