#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include "base/spin.h"

namespace devhal::detail::cpu {

/// A flag that one thread waits for and others raise. Only a sleeper costs a system call.
class Bell {
 public:
  using Duration = std::chrono::nanoseconds;

  /// Whether the owner is asleep, so that `wake` must follow.
  [[nodiscard]] bool ring() { return word_.exchange(kRung, std::memory_order_acq_rel) == kAsleep; }
  /// Only names the bell's address, so its owner may have moved on.
  void wake() { futex_wake_all(word_); }

  /// Spins for `spin`, then sleeps for about `sleep`. Returns whether the bell rang, and resets it.
  bool wait(Duration spin, Duration sleep = Duration::max()) {
    const auto spin_end = std::chrono::steady_clock::now() + spin;
    while (!rung() && std::chrono::steady_clock::now() < spin_end) {
      for (int i = 0; i < kPausesBetweenYields && !rung(); ++i) cpu_relax();
      // The thread that will ring may be queued behind this one on its core.
      if (!rung()) std::this_thread::yield();
    }
    std::uint32_t expected = kQuiet;
    if (word_.compare_exchange_strong(expected, kAsleep, std::memory_order_acq_rel)) {
      do {
        futex_wait(word_, kAsleep, sleep);
      } while (sleep == Duration::max() && !rung());
    }
    return word_.exchange(kQuiet, std::memory_order_acq_rel) == kRung;
  }

 private:
  static constexpr std::uint32_t kQuiet = 0, kAsleep = 1, kRung = 2;
  /// Some microseconds' worth. A ring that comes during a yield is noticed late.
  static constexpr int kPausesBetweenYields = 256;

  bool rung() const { return word_.load(std::memory_order_relaxed) == kRung; }

  std::atomic<std::uint32_t> word_{kQuiet};
};

}  // namespace devhal::detail::cpu
