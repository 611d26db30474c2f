#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "core/driver.h"
#include "drivers/ascend/context.h"

namespace devhal::detail::ascend {

/// A device's markers.
///
/// An event that streams can wait for takes one of the chip's few slots, and recording one blocks
/// while none is free. So a marker gives its slot up once it is complete, and past half of the
/// chip's slots new markers take none: a wait for such a marker blocks the host.
class Events {
 public:
  explicit Events(const Context& context);

  std::shared_ptr<Marker> record(acl::Stream stream, bool timed);
  /// Makes a stream of this device wait for a marker that `record` gave.
  void wait(acl::Stream stream, Marker& marker);

 private:
  class Recorded;

  bool has_free_slot();

  const Context& context_;
  const std::size_t most_slots_;
  std::mutex mutex_;              ///< Guards the list, and the state of every marker.
  std::list<Recorded*> holders_;  ///< The markers that hold a slot.
};

}  // namespace devhal::detail::ascend
