#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace devhal::detail::races {

/// For each lane, how many of its accesses are known to come before.
class VectorClock {
 public:
  std::uint64_t operator[](std::uint32_t lane) const {
    return lane < counts_.size() ? counts_[lane] : 0;
  }

  void advance(std::uint32_t lane, std::uint64_t count) {
    if (lane >= counts_.size()) counts_.resize(lane + 1);
    counts_[lane] = std::max(counts_[lane], count);
  }

  void merge(const VectorClock& other) {
    if (other.counts_.size() > counts_.size()) counts_.resize(other.counts_.size());
    for (std::size_t lane = 0; lane < other.counts_.size(); ++lane) {
      counts_[lane] = std::max(counts_[lane], other.counts_[lane]);
    }
  }

  bool covers(const VectorClock& other) const {
    for (std::uint32_t lane = 0; lane < other.counts_.size(); ++lane) {
      if ((*this)[lane] < other.counts_[lane]) return false;
    }
    return true;
  }

 private:
  std::vector<std::uint64_t> counts_;
};

}  // namespace devhal::detail::races
