#include "stream/failures.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "base/lifecycle.h"
#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

constexpr std::size_t kMostListed = 8;

/// The unreported failures that one stream's work runs after.
struct Followed {
  std::multimap<std::uint64_t, FailurePtr> from;  ///< By the first work that does.
  /// For each stream that has waited for this one: up to where it has taken on those failures.
  std::map<const Timeline*, std::uint64_t> passed_on;
};

struct Unreported {
  std::mutex mutex;
  std::vector<FailurePtr> failures;
  std::map<const Timeline*, Followed> by_timeline;
};

Unreported& unreported() {
  static auto* const state = new Unreported;  // Stream threads may outlive static destructors.
  return *state;
}

void add_follower(const FailurePtr& failure, Point point) {
  for (const Point& follower : failure->followers) {
    if (follower.timeline == point.timeline) return;
  }
  failure->followers.push_back(point);
  unreported().by_timeline[point.timeline].from.emplace(point.seq, failure);
  point.timeline->count_failures(1);
}

/// Removes failures from the list. Their causes are then the caller's, to drop with no lock held.
std::vector<FailurePtr> take(const std::function<bool(Point)>& covered) {
  std::vector<FailurePtr> taken;
  std::vector<Timeline*> touched;
  Unreported& state = unreported();
  const std::lock_guard lock(state.mutex);
  std::erase_if(state.failures, [&](const FailurePtr& failure) {
    if (std::none_of(failure->followers.begin(), failure->followers.end(), covered)) return false;
    for (const Point& follower : failure->followers) touched.push_back(follower.timeline);
    failure->followers.clear();
    taken.push_back(failure);
    return true;
  });
  for (Timeline* timeline : std::set(touched.begin(), touched.end())) {
    auto& from = state.by_timeline[timeline].from;
    std::erase_if(from, [](const auto& entry) { return entry.second->followers.empty(); });
    if (from.empty()) state.by_timeline.erase(timeline);
  }
  for (Timeline* timeline : touched) timeline->count_failures(-1);
  return taken;
}

/// A forked child leaves the reports to its parent.
HeldAcrossFork held_across_fork(unreported().mutex, LockRank::leaf, [] {
  // They are kept, since dropping a cause could run the user's code.
  static auto* const forgotten = new std::vector<FailurePtr>;
  for (FailurePtr& failure : take([](Point) { return true; })) {
    forgotten->push_back(std::move(failure));
  }
});

std::string summarize(const std::vector<FailurePtr>& failures) {
  std::string text = failures.front()->message;
  for (std::size_t i = 1; i < std::min(failures.size(), kMostListed); ++i) {
    text += "\nalso: " + failures[i]->message;
  }
  if (failures.size() > kMostListed) {
    text += concat("\nand ", failures.size() - kMostListed, " more failures");
  }
  return text;
}

}  // namespace

std::string describe(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& exception) {
    return exception.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

FailurePtr silent_failure(std::string message) {
  auto failure = std::make_shared<Failure>();
  failure->message = std::move(message);
  return failure;
}

FailurePtr add_failure(Point point, std::string message, std::exception_ptr cause) {
  FailurePtr failure = silent_failure(std::move(message));
  failure->cause = std::move(cause);
  Unreported& state = unreported();
  const std::lock_guard lock(state.mutex);
  add_follower(failure, point);
  state.failures.push_back(failure);
  return failure;
}

void follow_failure(const FailurePtr& failure, Point point) {
  const std::lock_guard lock(unreported().mutex);
  if (!failure->followers.empty()) add_follower(failure, point);
}

void follow_failures(Point earlier, Point point) {
  if (!earlier.timeline->carries_failure()) return;
  Unreported& state = unreported();
  const std::lock_guard lock(state.mutex);
  const auto known = state.by_timeline.find(earlier.timeline);
  if (known == state.by_timeline.end()) return;
  auto& [from, passed_on] = known->second;
  std::uint64_t& through = passed_on[point.timeline];
  for (auto next = from.upper_bound(through); next != from.end() && next->first <= earlier.seq;
       ++next) {
    add_follower(next->second, point);
  }
  through = std::max(through, earlier.seq);
}

void report_failures(const std::function<bool(Point)>& covered) {
  const std::vector<FailurePtr> failures = take(covered);
  if (failures.empty()) return;
  std::exception_ptr cause = failures.front()->cause;
  for (const FailurePtr& failure : failures) failure->cause = nullptr;
  throw DeviceError(summarize(failures), std::move(cause));
}

void print_unseen(const char* message) noexcept {
  std::fprintf(stderr, "devhal: no wait saw this error: %s\n", message);
}

void print_unseen_failures() noexcept {
  try {
    report_failures([](Point) { return true; });
  } catch (const std::exception& error) {
    print_unseen(error.what());
  }
}

}  // namespace devhal::detail
