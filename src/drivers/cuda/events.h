#pragma once

#include <array>
#include <memory>

#include "core/driver.h"
#include "drivers/cuda/context.h"
#include "drivers/cuda/spares.h"

namespace devhal::detail::cuda {

/// A device's events. A wait takes an event's state at the call, so one that is dropped can be
/// recorded again at once, complete or not.
class Events {
 public:
  explicit Events(const Context& context) : context_(context) {}
  ~Events();

  std::shared_ptr<Marker> record(cu::Stream stream, bool timed);
  /// The event behind a marker that any device's `record` gave.
  static cu::Event event_of(Marker& marker);

 private:
  class Recorded;

  const Context& context_;
  std::array<Spares<cu::Event>, 2> spares_;  ///< Untimed, then timed.
};

}  // namespace devhal::detail::cuda
