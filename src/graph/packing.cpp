#include "graph/packing.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "core/range_map.h"

namespace devhal::detail {
namespace {

/// Ranges in rising order, none of which touch.
using Ranges = std::vector<ByteRange>;

void unite(Ranges& ranges, ByteRange added) {
  const auto first = std::ranges::lower_bound(ranges, added.begin, {}, &ByteRange::end);
  const auto last = std::ranges::upper_bound(ranges, added.end, {}, &ByteRange::begin);
  if (first != last)
    added = {std::min(added.begin, first->begin), std::max(added.end, last[-1].end)};
  ranges.insert(ranges.erase(first, last), added);
}

/// The bytes that are taken at each step, as a segment tree over the steps. A look at any span of
/// steps then reads a few short lists, however many temporaries are live in it.
class Occupancy {
 public:
  explicit Occupancy(std::size_t steps) : leaves_(std::bit_ceil(steps)), nodes_(2 * leaves_) {}

  /// Takes the lowest bytes that are free throughout a temporary's steps, and returns their offset.
  std::size_t take(const Temporary& temporary) {
    taken_.clear();
    visit(temporary, 1, 0, leaves_, [&](const Node& node, bool spanned) {
      const Ranges& ranges = spanned ? node.sometimes : node.always;
      taken_.insert(taken_.end(), ranges.begin(), ranges.end());
    });
    std::ranges::sort(taken_, {}, &ByteRange::begin);
    std::size_t offset = 0;
    for (const ByteRange& range : taken_) {
      if (range.begin >= offset + temporary.bytes) break;
      offset = std::max<std::size_t>(offset, range.end);
    }
    const ByteRange place{offset, offset + temporary.bytes};
    visit(temporary, 1, 0, leaves_, [&](Node& node, bool spanned) {
      unite(node.sometimes, place);
      if (spanned) unite(node.always, place);
    });
    return offset;
  }

 private:
  struct Node {
    Ranges always;     ///< Taken for all of the node's steps, but not for all of its parent's.
    Ranges sometimes;  ///< Those of the node and of all below it.
  };

  template <class Visit>
  void visit(const Temporary& temporary, std::size_t node, std::size_t begin, std::size_t end,
             const Visit& action) {
    if (temporary.last_step < begin || temporary.first_step >= end) return;
    const bool spanned = temporary.first_step <= begin && end <= temporary.last_step + 1;
    action(nodes_[node], spanned);
    if (spanned) return;
    visit(temporary, 2 * node, begin, (begin + end) / 2, action);
    visit(temporary, 2 * node + 1, (begin + end) / 2, end, action);
  }

  std::size_t leaves_;
  std::vector<Node> nodes_;
  Ranges taken_;
};

std::size_t count_steps(std::span<const Temporary> temporaries) {
  std::size_t steps = 0;
  for (const Temporary& each : temporaries) steps = std::max(steps, each.last_step + 1);
  return steps;
}

}  // namespace

std::size_t peak_bytes(std::span<const Temporary> temporaries) {
  std::vector<std::size_t> live(count_steps(temporaries) + 1);
  for (const Temporary& each : temporaries) {
    live[each.first_step] += each.bytes;
    live[each.last_step + 1] -= each.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return std::ranges::max(live);
}

/// The best packing is NP-hard to find. Each round places the temporaries in the order of their
/// ranks, at first by size, and raises the ranks of those that end above the peak.
std::size_t pack(std::span<Temporary> temporaries) {
  constexpr std::size_t kMostRounds = 64, kMostPlacements = 200'000;
  constexpr double kCloseEnough = 1.01;
  const std::size_t peak = peak_bytes(temporaries), steps = count_steps(temporaries);
  std::vector<double> ranks;
  for (const Temporary& each : temporaries) ranks.push_back(static_cast<double>(each.bytes));
  std::vector<std::size_t> order(temporaries.size()), offsets(temporaries.size());
  std::iota(order.begin(), order.end(), 0);

  std::size_t best = SIZE_MAX;
  for (std::size_t round = 0; round < kMostRounds && round * order.size() < kMostPlacements;
       ++round) {
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return ranks[i]; });
    Occupancy occupancy(steps);
    std::size_t top = 0;
    for (const std::size_t i : order) {
      offsets[i] = occupancy.take(temporaries[i]);
      const std::size_t end = offsets[i] + temporaries[i].bytes;
      top = std::max(top, end);
      if (end > peak) ranks[i] *= 1.5;
    }
    if (top >= best) continue;
    best = top;
    for (const std::size_t i : order) temporaries[i].offset = offsets[i];
    if (static_cast<double>(best) <= kCloseEnough * static_cast<double>(peak)) break;
  }
  return best;
}

void validate_packing(std::span<const Temporary> temporaries, std::size_t bytes) {
  for (const Temporary& a : temporaries) {
    if (a.offset + a.bytes > bytes) throw std::logic_error("a temporary leaves the block");
    for (const Temporary* b = temporaries.data(); b != &a; ++b) {
      const bool together = a.first_step <= b->last_step && b->first_step <= a.last_step;
      if (together && a.offset < b->offset + b->bytes && b->offset < a.offset + a.bytes) {
        throw std::logic_error("two live temporaries share bytes");
      }
    }
  }
}

}  // namespace devhal::detail
