#include "stream/backlog.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/lifecycle.h"
#include "base/thread.h"
#include "stream/wait.h"

namespace devhal::detail {
namespace {

using namespace std::chrono_literals;

/// What an item counts for at least, so that a bound on the bytes is one on the items too.
constexpr std::size_t kLeastBytes = 1024;

struct Item {
  Clock points;  ///< Those that were not complete at the last look.
  std::size_t bytes;
  std::function<void()> action;
};

struct Backlog {
  void file(Item&& item) {
    const Point point = *item.points.begin();
    waiting[point.timeline].emplace(point.seq, std::move(item));
  }

  /// Each item is under one of its points, so a look costs the streams and not the items.
  std::map<Timeline*, std::multimap<std::uint64_t, Item>> waiting;
  std::size_t actions = 0;
  bool has_thread = false;
};

constinit std::mutex mutex;
constinit Backlog* backlog = nullptr;
// An item counts in these until its action has returned.
constinit std::atomic<std::size_t> total_bytes{0};
constinit std::atomic<std::size_t> total_items{0};
constinit std::atomic<std::uint64_t> progress{0};
constinit std::atomic<bool> stopped{false};
constinit std::atomic<bool> busy{false};
constinit thread_local bool in_action = false;

HeldAcrossFork backlog_across_fork(mutex, LockRank::leaf, [] {
  delete std::exchange(backlog, nullptr);
  total_bytes = total_items = 0;
  busy = false;
});

/// Asks the drivers about the first and last point of each stream. That needs the lock released.
void poll_ends() {
  std::vector<std::pair<Point, Point>> ends;
  if (const std::lock_guard lock(mutex); backlog != nullptr) {
    for (const auto& [timeline, items] : backlog->waiting) {
      ends.push_back({{timeline, items.begin()->first}, {timeline, items.rbegin()->first}});
    }
  }
  for (const auto& [first, last] : ends) {
    if (first.poll()) last.peek();
  }
}

/// Removes the items that are due. One that has further points is filed under the next.
std::vector<Item> take_due() {
  std::vector<Item> taken;
  const std::lock_guard lock(mutex);
  if (backlog == nullptr) return taken;
  for (auto& [timeline, items] : backlog->waiting) {
    while (!items.empty() && items.begin()->first <= timeline->completed()) {
      taken.push_back(std::move(items.extract(items.begin()).mapped()));
    }
  }
  std::erase_if(backlog->waiting, [](const auto& entry) { return entry.second.empty(); });
  std::vector<Item> due;
  for (Item& item : taken) {
    item.points.drop_complete();
    if (item.points.empty() && item.action) --backlog->actions;
    item.points.empty() ? due.push_back(std::move(item)) : backlog->file(std::move(item));
  }
  return due;
}

/// It polls, since a wait for one stream would hold up what the others have finished with.
void work() {
  for (auto pause = 200us;; pause = std::min<decltype(pause)>(2 * pause, 10ms)) {
    std::this_thread::sleep_for(pause);
    const std::uint64_t before = progress;
    busy = true;  // Before the test, so that whoever stops the thread sees it.
    if (!stopped) collect_backlog();
    busy = false;
    if (stopped) return;
    if (progress != before) pause = 100us;
    const std::lock_guard lock(mutex);
    backlog->has_thread = backlog->actions != 0;
    if (!backlog->has_thread) return;
  }
}

}  // namespace

void when_complete(const Clock& points, std::size_t bytes, std::function<void()> action) {
  bytes = std::max(bytes, kLeastBytes);
  const bool acts = action != nullptr;
  const std::lock_guard lock(mutex);
  if (backlog == nullptr) backlog = new Backlog;
  backlog->file({points, bytes, std::move(action)});
  total_bytes += bytes;
  ++total_items;
  if (!acts) return;
  ++backlog->actions;
  if (!backlog->has_thread) backlog->has_thread = start_background_thread("devhal-backlog", work);
}

bool backlog_lacks_thread() {
  if (total_items.load(std::memory_order_relaxed) == 0) return false;
  const std::lock_guard lock(mutex);
  return backlog != nullptr && backlog->actions != 0 && !backlog->has_thread;
}

std::size_t backlog_bytes() { return total_bytes; }
std::size_t backlog_items() { return total_items; }
std::uint64_t backlog_progress() { return progress; }

void collect_backlog() noexcept {
  if (total_items.load(std::memory_order_relaxed) == 0 || in_action) return;
  const unsigned depth = fork_depth();
  try {
    poll_ends();
    for (const Item& item : take_due()) {
      in_action = true;
      if (item.action) item.action();
      in_action = false;
      if (fork_depth() != depth) return;  // The action has forked, and this is the child.
      total_bytes -= item.bytes;
      ++progress;
      --total_items;
    }
  } catch (const std::bad_alloc&) {
    in_action = false;
  }
}

bool await_backlog(const char* action, std::uint64_t seen, Timeout timeout) {
  const auto ended = [&] {
    collect_backlog();
    return progress != seen || total_items == 0;
  };
  if (!on_stream_thread() && !in_action) Wait(Wait::Kind::spinning, timeout, action).until(ended);
  return progress != seen;
}

void stop_backlog_thread() noexcept { stopped = true; }
bool backlog_thread_is_busy() noexcept { return busy; }

}  // namespace devhal::detail
