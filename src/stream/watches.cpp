#include "stream/watches.h"

#include <map>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "base/lifecycle.h"
#include "base/thread.h"
#include "stream/progress.h"

namespace devhal::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds kPollPeriod = 200us;

/// By timeline, then by the work's number, then by the watch's own.
using Watches =
    std::map<std::tuple<Timeline*, std::uint64_t, std::uint64_t>, std::function<void()>>;

constinit std::mutex watches_mutex;
constinit Watches* watches = nullptr;  // Not null while there is a thread.
constinit std::uint64_t count = 0;

// Destroying the functions in a child could run the user's code.
HeldAcrossFork watches_across_fork(watches_mutex, LockRank::leaf, [] { watches = nullptr; });

std::vector<Point> first_of_each_timeline() {
  std::vector<Point> points;
  const std::lock_guard lock(watches_mutex);
  for (auto next = watches->begin(); next != watches->end();) {
    const auto [timeline, seq, number] = next->first;
    points.push_back({timeline, seq});
    next = watches->upper_bound({timeline, UINT64_MAX, UINT64_MAX});
  }
  return points;
}

/// Null if the timeline's first watch is not complete.
std::function<void()> take_complete(Timeline* timeline) {
  const std::lock_guard lock(watches_mutex);
  const auto first = watches->lower_bound({timeline, 0, 0});
  if (first == watches->end() ||
      first->first > std::tuple(timeline, timeline->completed(), UINT64_MAX))
    return nullptr;
  return std::move(watches->extract(first).mapped());
}

/// Returns how long nothing need be done, unless the bell rings.
std::chrono::nanoseconds serve() {
  auto pause = std::chrono::nanoseconds::max();
  for (const Point& point : first_of_each_timeline()) {
    if (!progress_of(point).ring_when_issued(point.seq)) continue;
    if (!point.poll()) {
      pause = std::min(pause, kPollPeriod);
      continue;
    }
    while (const std::function<void()> done = take_complete(point.timeline)) done();
    pause = 0ns;
  }
  return pause;
}

void serve_forever() {
  for (;;) {
    const std::uint32_t seen = Signal::bell;
    std::chrono::nanoseconds pause = kPollPeriod;
    try {
      pause = serve();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it tries again.
    }
    if (pause != 0ns) futex_wait(Signal::bell, seen, pause);
  }
}

}  // namespace

std::uint64_t watch(Point point, std::function<void()> done) {
  const std::lock_guard lock(watches_mutex);
  if (watches == nullptr) {
    auto made = std::make_unique<Watches>();
    if (!start_background_thread("devhal-await", serve_forever)) {
      throw DeviceError("await: cannot start a thread; raise the limit on threads");
    }
    watches = made.release();
  }
  (*watches)[{point.timeline, point.seq, ++count}] = std::move(done);
  Signal::ring_bell();
  return count;
}

void unwatch(Point point, std::uint64_t number) noexcept {
  Watches::node_type dropped;  // After the lock.
  const std::lock_guard lock(watches_mutex);
  if (watches != nullptr) dropped = watches->extract({point.timeline, point.seq, number});
}

}  // namespace devhal::detail
