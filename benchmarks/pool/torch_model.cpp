#include "torch_model.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <vector>

namespace devhal::bench {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr std::size_t kRange = std::size_t{1} << 46;

std::size_t round_up(std::size_t n, std::size_t unit) { return (n + unit - 1) / unit * unit; }

struct Span {
  std::size_t start;
  std::size_t size;
  std::size_t end() const { return start + size; }
};

/// Spans that merge when they touch.
class Spans {
 public:
  void add(Span span) {
    if (const std::size_t left = ending_at(span.start); left != 0) {
      span = {span.start - left, span.size + left};
      remove({span.start, left});
    }
    if (const std::size_t right = starting_at(span.end()); right != 0) {
      remove({span.end(), right});
      span.size += right;
    }
    by_start[span.start] = span.size;
    by_size.insert({span.size, span.start});
  }

  /// `span` lies within one of them.
  void remove(Span span) {
    const auto [start, size] = *std::prev(by_start.upper_bound(span.start));
    by_start.erase(start);
    by_size.erase({size, start});
    if (start < span.start) add({start, span.start - start});
    if (span.end() < start + size) add({span.end(), start + size - span.end()});
  }

  std::size_t starting_at(std::size_t address) const {
    const auto found = by_start.find(address);
    return found != by_start.end() ? found->second : 0;
  }
  std::size_t ending_at(std::size_t address) const {
    const auto next = by_start.lower_bound(address);
    if (next == by_start.begin()) return 0;
    const auto [start, size] = *std::prev(next);
    return start + size == address ? size : 0;
  }

  std::map<std::size_t, std::size_t> by_start;
  std::set<std::pair<std::size_t, std::size_t>> by_size;
};

/// The small or the large pool.
class Side {
 public:
  Side(bool small, bool expandable) : small_(small), expandable_(expandable) {
    if (expandable) unmapped_.add({0, kRange});
  }

  std::optional<Span> take(std::size_t size) {
    auto fit = free_.by_size.lower_bound({size, 0});
    if (fit == free_.by_size.end()) return {};
    // A block that could grow is spared if another fits.
    for (auto other = fit; other != free_.by_size.end(); ++other) {
      if (unmapped_.starting_at(other->second + other->first) != 0) continue;
      fit = other;
      break;
    }
    const bool splits = small_ || expandable_ || fit->first - size > kMiB;
    const Span span{fit->second, splits ? size : fit->first};
    free_.remove(span);
    return span;
  }

  void put(Span span) { free_.add(span); }

  /// Makes room for `size`, unless that takes more than `room`.
  bool grow(std::size_t size, std::size_t room) {
    const Span span = expandable_ ? shortfall(size) : new_segment(size);
    if (span.size > room) return false;
    if (expandable_) {
      unmapped_.remove(span);
    } else {
      segments_[span.start] = span.size;
      next_segment_ = span.end() + 1;  // Apart, so that segments never merge.
    }
    free_.add(span);
    reserved += span.size;
    return true;
  }

  void release() {
    for (const auto& [start, size] : std::map(free_.by_start)) {
      Span span{start, size};
      if (expandable_) {
        span.start = round_up(start, page());
        span.size = std::max(span.start, (start + size) / page() * page()) - span.start;
        if (span.size == 0) continue;
        unmapped_.add(span);
      } else if (const auto segment = segments_.find(start);
                 segment != segments_.end() && segment->second == size) {
        segments_.erase(segment);
      } else {
        continue;
      }
      free_.remove(span);
      reserved -= span.size;
    }
  }

  std::size_t reserved = 0;

 private:
  std::size_t page() const { return small_ ? 2 * kMiB : 20 * kMiB; }

  Span new_segment(std::size_t size) const {
    return {next_segment_, size < 10 * kMiB ? page() : round_up(size, 2 * kMiB)};
  }

  Span shortfall(std::size_t size) const {
    for (const auto& [start, gap] : unmapped_.by_start) {
      const std::size_t left = free_.ending_at(start);
      if (left + gap + free_.starting_at(start + gap) < size) continue;
      return {start, std::min(gap, round_up(size - left, page()))};
    }
    return {0, SIZE_MAX};
  }

  bool small_;
  bool expandable_;
  Spans free_;
  Spans unmapped_;
  std::map<std::size_t, std::size_t> segments_;
  std::size_t next_segment_ = 0;
};

}  // namespace

std::optional<std::size_t> torch_model_peak(const detail::Workload& workload, bool expandable,
                                            std::size_t limit) {
  std::array sides{Side(true, expandable), Side(false, expandable)};
  const auto reserved = [&] { return sides[0].reserved + sides[1].reserved; };
  std::vector<std::pair<Side*, Span>> blocks(workload.slots());
  std::size_t peak = 0;
  for (const auto& [slot, bytes] : workload.events()) {
    if (bytes == 0) {
      blocks[slot].first->put(blocks[slot].second);
      continue;
    }
    const std::size_t size = round_up(bytes, 512);
    Side& side = sides[size <= kMiB ? 0 : 1];
    std::optional<Span> span = side.take(size);
    if (!span && !side.grow(size, limit - reserved())) {
      for (Side& each : sides) each.release();
      if (!side.grow(size, limit - reserved())) return {};
    }
    blocks[slot] = {&side, span ? *span : *side.take(size)};
    peak = std::max(peak, reserved());
  }
  return peak;
}

}  // namespace devhal::bench
