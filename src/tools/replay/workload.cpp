#include "tools/replay/workload.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail {

Workload::Workload(std::span<const AllocationEvent> events) {
  std::vector<std::optional<std::size_t>> slots(events.size());
  for (const auto& [block, bytes] : events) {
    if (block >= slots.size() || slots[block].has_value() != (bytes == 0)) {
      throw ValueError(concat("the events of block ", block, " do not pair up"));
    }
    if (bytes == 0) {
      free(*std::exchange(slots[block], std::nullopt));
    } else {
      slots[block] = allocate(bytes);
    }
  }
}

std::size_t Workload::allocate(std::size_t bytes) {
  if (free_slots_.empty()) {
    free_slots_.push_back(sizes_.size());
    sizes_.push_back(0);
  }
  const std::size_t slot = free_slots_.back();
  free_slots_.pop_back();
  sizes_[slot] = bytes;
  events_.push_back({slot, bytes});
  live_ += bytes;
  peak_live_ = std::max(peak_live_, live_);
  return slot;
}

void Workload::free(std::size_t slot) {
  events_.push_back({slot, 0});
  free_slots_.push_back(slot);
  live_ -= sizes_[slot];
}

std::size_t peak_live(std::span<const AllocationEvent> events) {
  return Workload(events).peak_live();
}

}  // namespace devhal::detail
