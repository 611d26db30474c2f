#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace devhal::detail {

/// Keeps data that different threads write apart. Two lines, since CPUs fetch them in pairs.
inline constexpr std::size_t kCacheLine = 128;

inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb" ::: "memory");
#endif
}

inline void prefetch_for_write(const void* address) {
#if defined(__x86_64__)
  asm("prefetchw (%0)" : : "r"(address));  // A no-op on the few CPUs that lack it.
#else
  __builtin_prefetch(address, 1);
#endif
}

/// A lock for short sections: one atomic exchange to take, a plain store to release.
/// A waiter spins, then yields, then naps, so a preempted holder does not burn a core.
class SpinLock {
 public:
  void lock() noexcept {
    if (!try_lock()) [[unlikely]]
      lock_contended();
  }
  bool try_lock() noexcept { return !held_.exchange(true, std::memory_order_acquire); }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  void lock_contended() noexcept;

  std::atomic<bool> held_{false};
};

/// Sleeps while `word` is `expected`, for at most `limit`. May return early.
void futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected,
                std::chrono::nanoseconds limit = std::chrono::nanoseconds::max());
void futex_wake_all(std::atomic<std::uint32_t>& word);

}  // namespace devhal::detail
