#pragma once

#include <atomic>
#include <climits>

#include "base/lifecycle.h"

namespace devhal::detail {

/// Tells whether this process was forked from one that had started a vendor's library. The child
/// lacks that library's threads, and may have its locks held. `Vendor` is any type of the driver's.
template <class Vendor>
class ForkWatch {
 public:
  static void start() {
    unsigned never = UINT_MAX;
    started_at_.compare_exchange_strong(never, fork_depth());
  }
  static bool spoiled() { return started_at_.load(std::memory_order_relaxed) < fork_depth(); }

 private:
  static inline constinit std::atomic<unsigned> started_at_{UINT_MAX};
};

}  // namespace devhal::detail
