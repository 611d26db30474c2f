#pragma once

#include <pthread.h>

#include <atomic>

namespace devhal::detail {

/// Tells whether this process was forked from one that had started a vendor's library. The child
/// lacks that library's threads, and may have its locks held. `Vendor` is any type of the driver's.
template <class Vendor>
class ForkWatch {
 public:
  static void start() {
    [[maybe_unused]] static const int watching =
        pthread_atfork(nullptr, nullptr, [] { forked_ = true; });
  }
  static bool spoiled() { return forked_.load(std::memory_order_relaxed); }

 private:
  static inline constinit std::atomic<bool> forked_{false};
};

}  // namespace devhal::detail
