#include "pool/policy.h"

#include <algorithm>
#include <bit>

namespace devhal::detail {
namespace {

constexpr std::size_t kGiB = 1024 * kMiB;

std::size_t round_up(std::size_t n, std::size_t unit) { return (n + unit - 1) / unit * unit; }

}  // namespace

std::size_t mxnet_size(PoolKind kind, const MxnetRules& rules, std::size_t bytes) {
  if (kind == PoolKind::naive) {
    const std::size_t size = round_up(bytes, rules.page_size);
    return size > rules.large_size ? round_up(size, rules.large_size) : size;
  }
  if (kind == PoolKind::round) {
    const std::size_t cutoff = std::size_t{1} << static_cast<unsigned>(rules.linear_cutoff);
    return bytes > cutoff ? round_up(bytes, cutoff)
                          : std::max(std::bit_ceil(bytes), rules.page_size);
  }
  return bytes;
}

std::size_t run_ahead_bound(std::size_t allocated) { return std::max(kLeastRunAhead, allocated); }

std::size_t range_size(Placement placement, bool side, std::size_t limit, std::size_t page) {
  // Addresses cost nothing, but a process may open many devices, and can add ranges later.
  const std::size_t usual = side                                     ? kGiB
                            : placement.heap_kind == HeapKind::small ? 4 * kGiB
                                                                     : 32 * kGiB;
  const std::size_t useful = 2 * std::min(limit, kLargestBlock / 2);
  return align_up(std::min(std::max(usual, 4 * placement.size), useful), page);
}

std::size_t segment_size(Placement placement, std::size_t page) {
  if (placement.heap_kind == HeapKind::whole) return placement.size;
  // Middling blocks share a segment, or its rounding would waste up to half of each.
  const bool middling = placement.heap_kind == HeapKind::large && placement.size < 8 * kMiB;
  return align_up(middling ? 16 * kMiB : placement.size, page);
}

std::size_t segment_budget(std::size_t demand) { return demand + demand / 2 + 64 * kMiB; }

std::size_t own_segment_budget(std::size_t demand) { return demand + demand / 100 + 4 * kMiB; }

std::size_t Settling::budget(std::size_t allocated, std::size_t bytes, std::size_t demand,
                             bool costly) {
  struct Stage {
    std::size_t repeats;
    std::size_t misses;  ///< For loops that never repeat exactly.
  };
  const Stage short_loop = costly ? Stage{1, 1} : Stage{3, 64};
  constexpr Stage kLongLoop{32, 4096};
  const auto reached = [&](Stage stage) {
    return most_repeats_ >= stage.repeats || misses_ >= stage.misses;
  };

  if (demand > demand_ + demand_ / 64) {
    *this = {};
    demand_ = demand;
  }
  if (!reached(kLongLoop)) {
    ++misses_;
    most_repeats_ = std::max(most_repeats_, ++repeats_[{allocated, bytes}]);
  }
  const std::size_t tight = demand + demand / 50 + 8 * kMiB;
  if (reached(kLongLoop)) return std::max(tight, demand + demand / 7);
  return reached(short_loop) ? tight : 0;
}

}  // namespace devhal::detail
