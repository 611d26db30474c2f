#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "core/driver.h"
#include "core/observer.h"
#include "devhal/event.h"

namespace devhal::detail {

/// A timed marker, which exists once its point has been issued.
using Stamp = std::shared_ptr<std::shared_ptr<Marker>>;

struct EventState {
  struct Record {
    Point point{nullptr, 0};
    Stamp stamp;
    Moment moment;
    bool captured = false;  ///< The record was a part of a graph, and has no point.
  };

  explicit EventState(EventOptions chosen);
  static EventState& of(const Event& event) { return *event.state_; }

  Point point() {
    const std::lock_guard guard(lock);
    return latest.point;
  }
  /// For the user's `action`. Throws DeviceError if only a capture knows the record.
  std::pair<Point, Moment> place(const char* action);

  const EventOptions options;
  SpinLock& lock;
  Record latest;
};

}  // namespace devhal::detail
