#pragma once

#include <memory>

#include "drivers/opencl/events.h"

namespace devhal::detail::opencl {

/// Spans a launch that may make the vendor's driver compile. That goes on, on the driver's own
/// threads, until the command is complete.
class Compilation {
 public:
  Compilation();
  ~Compilation();
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;

  void lasts_until(std::shared_ptr<Event> event);

  /// For exit. It never waits for a compilation.
  static bool any_under_way() noexcept;
};

}  // namespace devhal::detail::opencl
