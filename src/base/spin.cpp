#include "base/spin.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <thread>

namespace devhal::detail {

void SpinLock::lock_contended() noexcept {
  for (std::uint64_t attempt = 0; held_.load(std::memory_order_relaxed) || !try_lock(); ++attempt) {
    if (attempt < 64) {
      cpu_relax();
    } else if (attempt < 256) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

void futex_wait(std::atomic<std::uint32_t>& word, std::uint32_t expected,
                std::chrono::nanoseconds limit) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  const timespec span{limit.count() / kSecond, limit.count() % kSecond};
  const bool endless = limit == std::chrono::nanoseconds::max();
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, endless ? nullptr : &span, nullptr, 0);
}

void futex_wake_all(std::atomic<std::uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace devhal::detail
