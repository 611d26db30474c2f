#pragma once

#include <cstddef>
#include <map>
#include <utility>

#include "pool/arena.h"
#include "pool/pool_settings.h"

namespace devhal::detail {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kLargestSmall = kMiB / 4;
inline constexpr std::size_t kSmallestAlone = 32 * kMiB;

/// Where a request goes, and how much it takes there.
struct Placement {
  HeapKind heap_kind;
  std::size_t size;
};

std::size_t mxnet_size(PoolKind kind, const MxnetRules& rules, std::size_t bytes);

/// `bytes` includes the driver's padding.
inline Placement place(const PoolSettings& settings, std::size_t bytes) {
  if (settings.kind == PoolKind::remap || settings.kind == PoolKind::segment) [[likely]] {
    // A step that the user has chosen is for blocks of all sizes.
    const bool apart = bytes <= kLargestSmall && !settings.grows_in_steps();
    return {apart ? HeapKind::small : HeapKind::large, align_up(bytes, kGrain)};
  }
  return {HeapKind::whole, align_up(mxnet_size(settings.kind, settings.mxnet, bytes), kGrain)};
}

/// The host may always run ahead of its streams by this many bytes that only queued work needs.
inline constexpr std::size_t kLeastRunAhead = 256 * kMiB;

/// The pending bytes beyond which a pool waits for them rather than grow.
std::size_t run_ahead_bound(std::size_t allocated);

/// A sub-pool's blocks lodge among the device's own while they total less than this, so that a
/// small one does not pin a page.
inline constexpr std::size_t kMostLodged = kMiB;

/// The size of a new address range that is to hold a block, in an arena or in a `side` heap.
std::size_t range_size(Placement placement, bool side, std::size_t limit, std::size_t page);
/// The size of a new segment for it.
std::size_t segment_size(Placement placement, std::size_t page);
/// Beyond this, the `segment` kind releases idle segments before it adds one.
std::size_t segment_budget(std::size_t demand);

/// Where pages are costly: the size of a segment that would hold this block alone, or 0 if the
/// block is too small for that, or would waste too much of its last page.
inline std::size_t own_segment_size(std::size_t size, std::size_t page) {
  const std::size_t whole = align_up(size, page);
  return size >= kSmallestAlone && whole - size <= size / 128 ? whole : 0;
}
/// Whether a block that is large enough is to get such a segment. It serves no other size, so it is
/// only for a block that takes the live bytes mostly beyond their `demand`, their peak so far. Then
/// a byte of the peak changes from a segment to pages once at most.
inline bool earns_own_segment(std::size_t size, std::size_t allocated, std::size_t demand) {
  return demand <= allocated + size / 4;
}
/// Beyond this, idle memory goes before a segment of that kind comes, and those go before new
/// pages.
std::size_t own_segment_budget(std::size_t demand);

/// Lets a repeating workload settle. Moving a page is much cheaper than a new one, but not when
/// it has to be done at every step. A miss that comes again, with the same request and the same
/// live bytes, shows a loop; the longer that runs, the further the pool may grow instead.
class Settling {
 public:
  /// Counts a miss that moving pages could serve. Returns what the pool may reserve to avoid that.
  /// Where pages are `costly`, a move costs nearly as much as a new page, and so it allows more
  /// sooner.
  std::size_t budget(std::size_t allocated, std::size_t bytes, std::size_t demand, bool costly);

 private:
  // Since the demand last rose.
  std::size_t demand_ = 0;
  std::size_t misses_ = 0;
  std::size_t most_repeats_ = 0;
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> repeats_;
};

}  // namespace devhal::detail
