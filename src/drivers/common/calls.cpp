#include "drivers/common/calls.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "core/driver.h"

namespace devhal::detail {
namespace {

std::atomic<int> threads_in_calls{0};
std::atomic<bool> halted{false};
thread_local int call_depth = 0;

}  // namespace

Call::Call() {
  if (call_depth++ > 0) return;
  ++threads_in_calls;
  if (!halted) [[likely]]
    return;
  --threads_in_calls;
  for (;;) pause();
}

Call::~Call() {
  if (--call_depth == 0) --threads_in_calls;
}

void halt_calls() noexcept {
  using namespace std::chrono_literals;
  if (halted.exchange(true)) return;
  ++call_depth;  // This thread goes on to run destructors.
  // A call may be stuck behind a kernel that never ends.
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  while (threads_in_calls > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
}

void call_on_fresh_thread(const std::function<void()>& work) {
  std::async([&, depth = call_depth] {
    call_depth = depth;
    work();
  }).get();
}

void throw_out_of_memory(const std::string& message) {
  const QuietErrors quiet;
  throw OutOfMemoryError(message);
}

void poll_until(const std::function<bool()>& done) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  for (const Clock::time_point start = Clock::now(); !done();) {
    // A short copy takes less than this. A longer wait is for earlier work.
    const Clock::duration waited = Clock::now() - start;
    if (waited < 500us) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, 1ms));
    }
  }
}

void block_until_complete(Marker& marker) {
  poll_until([&] { return marker.poll(); });
}

}  // namespace devhal::detail
