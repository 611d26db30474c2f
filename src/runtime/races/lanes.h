#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "runtime/races/vector_clock.h"

namespace devhal::detail {
class DeviceState;
}

namespace devhal::detail::races {

/// A stream, to the checker. Whether a new stream gets an old one's counters depends on timing, so
/// the checker numbers streams and their accesses itself.
struct Lane {
  struct Tenant {
    std::uint64_t after;  ///< The lane's count when the stream got it.
    std::string label;
  };

  std::uint32_t index = 0;
  VectorClock clock;
  std::uint64_t merged_host = 0;  ///< The version of the host's clock that it last took in.
  const DeviceState* device = nullptr;
  std::uintptr_t native = 0;  ///< Wrappers of one native stream share a lane.
  int users = 0;
  std::deque<Tenant> tenants;  ///< The latest few.

  /// The stream that made an access.
  std::string label_at(std::uint64_t count) const;
};

/// Keeps clocks as short as the number of streams that matter: a dropped stream's lane goes to a
/// new one, provided that its first user has waited for all that the old one did.
class Lanes {
 public:
  Lane& join(const DeviceState& device, std::uintptr_t native, bool borrowed, std::string label,
             const VectorClock& host);
  void leave(Lane& lane);

  const Lane& operator[](std::uint32_t index) const { return *all_[index]; }
  /// All that was ever queued on a device.
  VectorClock everything_on(const DeviceState& device) const;

 private:
  std::vector<std::unique_ptr<Lane>> all_;
  std::vector<Lane*> vacant_;
};

}  // namespace devhal::detail::races
