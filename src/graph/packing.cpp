#include "graph/packing.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <random>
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

/// The bytes lie within one of the ranges.
void subtract(Ranges& ranges, ByteRange removed) {
  auto holder = std::ranges::lower_bound(ranges, removed.end, {}, &ByteRange::end);
  const ByteRange before{holder->begin, removed.begin};
  holder->begin = removed.end;
  if (holder->empty()) holder = ranges.erase(holder);
  if (!before.empty()) ranges.insert(holder, before);
}

/// The lowest offset at which `bytes` miss all of some ranges, which are sorted by their starts.
std::size_t first_gap(const Ranges& taken, std::size_t bytes) {
  std::size_t offset = 0;
  for (const ByteRange& range : taken) {
    if (range.begin >= offset + bytes) break;
    offset = std::max<std::size_t>(offset, range.end);
  }
  return offset;
}

/// Allocates and frees in the order of the steps. That is quick at any size, and as good as any
/// plan for temporaries that are all live together or that end in reverse.
std::size_t pack_in_order(std::span<Temporary> temporaries) {
  std::vector<Temporary*> starts;
  for (Temporary& each : temporaries) starts.push_back(&each);
  std::vector<Temporary*> ends = starts;
  std::ranges::stable_sort(starts, {}, &Temporary::first_step);
  std::ranges::stable_sort(ends, {}, &Temporary::last_step);
  Ranges taken;
  std::size_t top = 0;
  auto ended = ends.begin();
  for (Temporary* next : starts) {
    for (; (*ended)->last_step < next->first_step; ++ended) {
      subtract(taken, {(*ended)->offset, (*ended)->offset + (*ended)->bytes});
    }
    next->offset = first_gap(taken, next->bytes);
    unite(taken, {next->offset, next->offset + next->bytes});
    top = std::max(top, next->offset + next->bytes);
  }
  return top;
}

/// The bytes that are taken at each step, as a segment tree over the steps. A look at any span of
/// steps then reads a few short lists, however many temporaries are live in it.
class TakenBytes {
 public:
  explicit TakenBytes(std::size_t steps) : leaves_(std::bit_ceil(steps)), nodes_(2 * leaves_) {}

  /// Takes the lowest bytes that are free throughout a temporary's steps, and returns their offset.
  std::size_t take(const Temporary& temporary) {
    taken_.clear();
    visit(temporary, 1, 0, leaves_, [&](const Node& node, bool spanned) {
      const Ranges& ranges = spanned ? node.sometimes : node.always;
      taken_.insert(taken_.end(), ranges.begin(), ranges.end());
    });
    std::ranges::sort(taken_, {}, &ByteRange::begin);
    looks_ += taken_.size() + 1;
    const std::size_t offset = first_gap(taken_, temporary.bytes);
    const ByteRange place{offset, offset + temporary.bytes};
    visit(temporary, 1, 0, leaves_, [&](Node& node, bool spanned) {
      unite(node.sometimes, place);
      if (spanned) unite(node.always, place);
    });
    return offset;
  }

  /// How many ranges it has looked at.
  std::size_t looks() const { return looks_; }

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
  std::size_t looks_ = 0;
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
/// ranks, at first by size, and raises the ranks of those that end above the peak. The rounds end
/// when a plan is close enough, or after about a second.
std::size_t pack(std::span<Temporary> temporaries) {
  constexpr std::size_t kMostRounds = 256, kMostLooks = 10'000'000;
  constexpr double kCloseEnough = 1.01;
  const std::size_t peak = peak_bytes(temporaries), steps = count_steps(temporaries);
  std::vector<double> ranks;
  for (const Temporary& each : temporaries) ranks.push_back(static_cast<double>(each.bytes));
  std::vector<std::size_t> order(temporaries.size()), offsets(temporaries.size());
  std::iota(order.begin(), order.end(), 0);

  std::minstd_rand chance;  // NOLINT(bugprone-random-generator-seed): the plan must repeat.
  std::size_t best = pack_in_order(temporaries), looks = 0;
  const auto enough = static_cast<std::size_t>(kCloseEnough * static_cast<double>(peak));
  for (std::size_t round = 0; round < kMostRounds && best > enough; ++round) {
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return ranks[i]; });
    TakenBytes taken(steps);
    std::size_t top = 0;
    for (const std::size_t i : order) {
      if (looks + taken.looks() > kMostLooks) return best;
      offsets[i] = taken.take(temporaries[i]);
      const std::size_t end = offsets[i] + temporaries[i].bytes;
      top = std::max(top, end);
      // By varying amounts, or the same few orders would come round again and again.
      if (end > enough) ranks[i] *= 1 + static_cast<double>(chance() % 64) / 16;
    }
    looks += taken.looks() + 16 * order.size();  // For the sort and the tree.
    if (top >= best) continue;
    best = top;
    for (const std::size_t i : order) temporaries[i].offset = offsets[i];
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
