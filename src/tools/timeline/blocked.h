#pragma once

#include "core/point.h"
#include "core/tracing.h"
#include "tools/sites/call_site.h"
#include "tools/timeline/ticks.h"

namespace devhal::detail::trace {

/// Shows in a trace that this thread was blocked, from `begin` to the end of the scope.
class Blocked {
 public:
  explicit Blocked(const char* action) : action_(action) {}
  ~Blocked() {
    if (begin_ != 0) [[unlikely]]
      note();
  }
  Blocked(const Blocked&) = delete;
  Blocked& operator=(const Blocked&) = delete;

  /// Call it before the front end is unlocked.
  void begin() {
    if (!tracing()) return;
    site_ = current_site();
    begin_ = now();
  }
  void set_cause(Point awaited) { awaited_ = awaited; }

 private:
  void note() const noexcept;

  const char* action_;
  Ticks begin_ = 0;
  Site site_ = 0;
  Point awaited_{nullptr, 0};
};

}  // namespace devhal::detail::trace
