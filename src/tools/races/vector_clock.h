#pragma once

#include <algorithm>
#include <cstdint>

#include "devhal/detail/small_vector.h"

namespace devhal::detail::races {

/// For each strand, how many of its accesses are known to come before.
class VectorClock {
 public:
  std::uint64_t operator[](std::uint32_t strand) const {
    return strand < counts_.size() ? counts_[strand] : 0;
  }

  void advance(std::uint32_t strand, std::uint64_t count) {
    while (strand >= counts_.size()) counts_.push_back(0);
    counts_[strand] = std::max(counts_[strand], count);
  }

  void merge(const VectorClock& other) {
    while (other.counts_.size() > counts_.size()) counts_.push_back(0);
    for (std::size_t strand = 0; strand < other.counts_.size(); ++strand) {
      counts_[strand] = std::max(counts_[strand], other.counts_[strand]);
    }
  }

  bool covers(const VectorClock& other) const {
    for (std::uint32_t strand = 0; strand < other.counts_.size(); ++strand) {
      if ((*this)[strand] < other.counts_[strand]) return false;
    }
    return true;
  }

 private:
  SmallVector<std::uint64_t, 4> counts_;
};

}  // namespace devhal::detail::races
