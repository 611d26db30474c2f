#include "core/history.h"

#include <algorithm>
#include <utility>

namespace devhal::detail {

void History::coarsen() {
  SmallVector<Use, 2> merged;
  for (const Use& use : uses_) {
    Use* kin = std::find_if(merged.begin(), merged.end(), [&](const Use& other) {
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
