#include "core/history.h"

#include <algorithm>
#include <utility>

namespace devhal::detail {

void History::coarsen() {
  SmallVector<Entry, 2> merged;
  for (const Entry& use : uses_) {
    Entry* kin = std::find_if(merged.begin(), merged.end(), [&](const Entry& other) {
      return other.point.timeline == use.point.timeline && other.access == use.access;
    });
    if (kin == merged.end()) {
      merged.push_back(use);
      continue;
    }
    kin->point.seq = std::max(kin->point.seq, use.point.seq);
    kin->range = {std::min(kin->range.begin, use.range.begin),
                  std::max(kin->range.end, use.range.end)};
  }
  uses_ = std::move(merged);
}

}  // namespace devhal::detail
