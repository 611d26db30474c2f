#include "stream/drains.h"

#include "base/thread.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace devhal::detail {

void Drains::demand(std::uint64_t drain) noexcept {
  const std::lock_guard lock(mutex_);
  demanded_ = std::max(demanded_, drain);
  if (has_thread_ || finished(drain)) return;
  try {
    start_thread([this] { work(); }).detach();
    has_thread_ = true;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next poll demands again.
  }
}

void Drains::work() {
  using namespace std::chrono_literals;
  pthread_setname_np(pthread_self(), "devhal-drain");
  std::unique_lock lock(mutex_);
  for (Outcome outcome{}; !finished(demanded_) && outcome != Outcome::failed;) {
    lock.unlock();
    const std::uint64_t drain = ++begun_;
    outcome = drain_();
    if (outcome == Outcome::drained) {
      finished_ = drain;
    } else {
      ++refusals_;
      std::this_thread::sleep_for(1ms);
    }
    lock.lock();
  }
  has_thread_ = false;
}

}  // namespace devhal::detail
