#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "devhal/detail/replay.h"

namespace devhal::detail {

/// A program's allocations and frees, in order. Each block is numbered by a slot, and a freed
/// block's slot is used again.
class Workload {
 public:
  Workload() = default;
  /// Throws ValueError if the events do not pair up.
  explicit Workload(std::span<const AllocationEvent> events);

  /// `bytes` is not 0. Returns the slot.
  std::size_t allocate(std::size_t bytes);
  void free(std::size_t slot);

  const std::vector<AllocationEvent>& events() const { return events_; }
  std::size_t slots() const { return sizes_.size(); }
  /// The most requested bytes that are live at once.
  std::size_t peak_live() const { return peak_live_; }

 private:
  std::vector<AllocationEvent> events_;
  std::vector<std::size_t> sizes_;
  std::vector<std::size_t> free_slots_;
  std::size_t live_ = 0;
  std::size_t peak_live_ = 0;
};

}  // namespace devhal::detail
