#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "core/range_map.h"
#include "devhal/memory.h"
#include "pool/arenas.h"
#include "pool/listener.h"
#include "pool/occupancy.h"

namespace devhal::detail {

/// A pool's statistics. The caller has locked all the arenas.
///
/// The peak is exact without a shared counter: the arenas' ceilings add up to it at most, so it
/// can only have risen when an arena would pass its own.
class PoolStats {
 public:
  PoolStats(Arenas& arenas, const PoolListener& listener) : arenas_(arenas), listener_(listener) {}

  std::size_t allocated() const;
  std::size_t pending() const;
  std::size_t reserved() const { return reserved_; }
  std::size_t idle() const { return reserved_ - allocated() - pending(); }
  /// The sum of each arena's most allocated bytes since `forget_demand`. Users cannot reset it.
  std::size_t demand() const;

  /// Counts a block that has just been taken.
  void add_live(const Block& block);
  void add_reserved(Address address, std::size_t bytes);
  void remove_reserved(Address address, std::size_t bytes);

  void reset_peak_allocated();
  void reset_peak_reserved() { peak_reserved_ = reserved_; }
  void forget_demand();

  /// The stretches of reserved memory, by address.
  std::vector<Span> spans() const;
  std::vector<MemorySegment> segments() const;

  // These two need the quick lists flushed.
  MemoryStats stats() const;
  /// The state of the pool in words, with its largest live blocks.
  std::string describe() const;

  /// Throws std::logic_error if an invariant of the pool is broken.
  void validate() const;

 private:
  void share_headroom();
  void note_span(Address address, std::size_t bytes, bool reserved) noexcept;

  Arenas& arenas_;
  const PoolListener& listener_;
  /// For each segment or address range, the offsets that have memory.
  std::map<std::uintptr_t, RangeMap<bool>> spans_;
  std::size_t reserved_ = 0;
  std::size_t peak_reserved_ = 0;
  std::size_t peak_allocated_ = 0;
};

/// What a block of `bytes` adds to `allocated`.
constexpr std::size_t charge_of(std::size_t bytes) { return align_up(bytes, kGrain); }

}  // namespace devhal::detail
