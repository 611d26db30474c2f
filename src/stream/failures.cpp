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
  /// By the first work that does, and then by the failure's number.
  std::map<std::pair<std::uint64_t, std::uint64_t>, FailurePtr> from;
  /// For each stream that has waited for this one: up to where it has taken on those failures.
  std::map<const Timeline*, std::uint64_t> passed_on;
};

struct Unreported {
  std::mutex mutex;
  std::uint64_t count = 0;
  std::map<Timeline*, Followed> by_timeline;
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
  unreported().by_timeline[point.timeline].from.emplace(std::pair(point.seq, failure->number),
                                                        failure);
  point.timeline->count_failures(1);
}

void list_unreported(const FailurePtr& failure, Point origin) {
  failure->origin = origin;
  const std::lock_guard lock(unreported().mutex);
  failure->number = ++unreported().count;
  add_follower(failure, origin);
}

/// Removes the failures that `point` runs after. The caller holds the mutex.
void take_through(Point point, std::vector<FailurePtr>& taken) {
  auto& by_timeline = unreported().by_timeline;
  for (;;) {
    const auto known = by_timeline.find(point.timeline);
    if (known == by_timeline.end() || known->second.from.begin()->first.first > point.seq) return;
    const FailurePtr failure = taken.emplace_back(known->second.from.begin()->second);
    for (const Point& follower : failure->followers) {
      auto& from = by_timeline[follower.timeline].from;
      from.erase({follower.seq, failure->number});
      if (from.empty()) by_timeline.erase(follower.timeline);
      follower.timeline->count_failures(-1);
    }
    failure->followers.clear();
    failure->queued_unaware = failure->origin.timeline->submitted();
  }
}

/// Removes the failures that the waited work runs after. Their causes are
/// then the caller's, to drop with no lock held.
std::vector<FailurePtr> take(const std::function<std::uint64_t(Timeline&)>& waited_through) {
  std::vector<FailurePtr> taken;
  const std::lock_guard lock(unreported().mutex);
  std::vector<Timeline*> timelines;
  for (const auto& [timeline, followed] : unreported().by_timeline) timelines.push_back(timeline);
  for (Timeline* timeline : timelines) take_through({timeline, waited_through(*timeline)}, taken);
  return taken;
}

std::uint64_t everything(Timeline& /*timeline*/) { return UINT64_MAX; }

/// A forked child leaves the reports to its parent.
HeldAcrossFork failures_across_fork(unreported().mutex, LockRank::leaf, [] {
  // They are kept, since dropping a cause could run the user's code.
  static auto* const forgotten = new std::vector<FailurePtr>;
  for (FailurePtr& failure : take(everything)) {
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

/// Each failure is named once, by itself or else by its first notice.
void report(std::vector<FailurePtr>& failures) {
  if (failures.empty()) return;
  std::ranges::sort(failures, {}, &Failure::number);
  std::set<const Failure*> told;
  std::erase_if(failures, [&](const FailurePtr& failure) {
    return !told.insert(failure->reason ? failure->reason.get() : failure.get()).second;
  });
  std::exception_ptr cause = failures.front()->cause;
  for (const FailurePtr& failure : failures) failure->cause = nullptr;
  throw DeviceError(summarize(failures), std::move(cause));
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
  list_unreported(failure, point);
  return failure;
}

void add_notice(Point point, std::string message, FailurePtr reason) {
  if (reason->origin.timeline == point.timeline && point.seq <= reason->queued_unaware) return;
  const FailurePtr notice = silent_failure(std::move(message));
  notice->reason = std::move(reason);
  list_unreported(notice, point);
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
  for (auto next = from.upper_bound({through, UINT64_MAX});
       next != from.end() && next->first.first <= earlier.seq; ++next) {
    if (!next->second->reason) add_follower(next->second, point);
  }
  through = std::max(through, earlier.seq);
}

void report_failures(Point point) {
  std::vector<FailurePtr> failures;
  {
    const std::lock_guard lock(unreported().mutex);
    take_through(point, failures);
  }
  report(failures);
}

void report_failures(const std::function<std::uint64_t(Timeline&)>& waited_through) {
  std::vector<FailurePtr> failures = take(waited_through);
  report(failures);
}

void print_unseen(const char* message) noexcept {
  std::fprintf(stderr, "devhal: no wait saw this error: %s\n", message);
}

void print_unseen_failures() noexcept {
  try {
    report_failures(everything);
  } catch (const std::exception& error) {
    print_unseen(error.what());
  }
}

}  // namespace devhal::detail
