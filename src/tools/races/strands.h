#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "devhal/device.h"
#include "tools/races/vector_clock.h"

namespace devhal::detail::races {

/// One component of the vector clocks: a stream, or several that came one after another. Whether a
/// new stream gets an old one's counters depends on timing, so the checker numbers streams and
/// their accesses itself.
struct Strand {
  struct Stream {
    std::uint64_t after;  ///< The strand's count when the stream got it.
    std::string label;
  };

  std::uint32_t index = 0;
  VectorClock clock;
  std::uint64_t merged_host = 0;  ///< The version of the host's clock that it last took in.
  Device device;
  std::uintptr_t native =
      0;  ///< A borrowed stream's handle, whose next wrapper gets the strand too.
  int users = 0;
  std::deque<Stream> streams;  ///< The latest few that had it.

  /// The thread that has made accesses here and has not itself waited for them, or 0.
  std::uint32_t open_to = 0;

  void note_access(std::uint32_t thread) {
    constexpr std::uint32_t kSeveral = UINT32_MAX;
    open_to = open_to == 0 || open_to == thread ? thread : kSeveral;
  }
  /// The stream that made an access.
  std::string label_at(std::uint64_t count) const;
};

/// Keeps clocks as short as the number of streams that matter: a dropped stream's strand goes to a
/// new one, provided that its first user has waited for all that the old one did, or that no thread
/// can race with that any more. Past `kMostVacant` others, it goes to a new one in any case, and
/// races between those two streams are missed.
class Strands {
 public:
  static constexpr std::size_t kMostVacant = 1024;

  /// `native` is 0 unless the stream is borrowed.
  Strand& join(Device device, std::uintptr_t native, std::string label, const VectorClock& host,
               const VectorClock& waited_by_any);
  void leave(Strand& strand);
  /// `host` is all that a thread has now waited for.
  void note_wait(std::uint32_t thread, const VectorClock& host);

  const Strand& operator[](std::uint32_t index) const { return *all_[index]; }
  /// All that was ever queued on a device.
  VectorClock everything_on(Device device) const;

 private:
  std::vector<std::unique_ptr<Strand>> all_;
  std::vector<Strand*> vacant_;  ///< Oldest first.
};

}  // namespace devhal::detail::races
