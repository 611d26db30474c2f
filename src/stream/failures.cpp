#include "stream/failures.h"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <utility>
#include <vector>

#include "base/fork.h"
#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

constexpr std::size_t kMostListed = 8;

struct Unreported {
  std::mutex mutex;
  std::vector<FailurePtr> failures;
};

Unreported& unreported() {
  static auto* const state = new Unreported;  // Stream threads may outlive static destructors.
  return *state;
}

const HeldAcrossFork held_across_fork(unreported().mutex);

void add_follower(Failure& failure, Point point) {
  for (const Point& follower : failure.followers) {
    if (follower.timeline == point.timeline) return;
  }
  failure.followers.push_back(point);
  point.timeline->count_failures(1);
}

/// Removes failures from the list. Their causes are then the caller's, to drop with no lock held.
std::vector<FailurePtr> take(const std::function<bool(Point)>& covered) {
  std::vector<FailurePtr> taken;
  Unreported& state = unreported();
  const std::lock_guard lock(state.mutex);
  std::erase_if(state.failures, [&](const FailurePtr& failure) {
    if (std::none_of(failure->followers.begin(), failure->followers.end(), covered)) return false;
    for (const Point& follower : failure->followers) follower.timeline->count_failures(-1);
    failure->followers.clear();
    taken.push_back(failure);
    return true;
  });
  return taken;
}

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
  add_follower(*failure, point);
  state.failures.push_back(failure);
  return failure;
}

void follow_failure(Failure& failure, Point point) {
  const std::lock_guard lock(unreported().mutex);
  if (!failure.followers.empty()) add_follower(failure, point);
}

void follow_failures(Point earlier, Point point) {
  if (!earlier.timeline->carries_failure()) return;
  const auto precedes = [&](Point follower) {
    return follower.timeline == earlier.timeline && follower.seq <= earlier.seq;
  };
  Unreported& state = unreported();
  const std::lock_guard lock(state.mutex);
  for (const FailurePtr& failure : state.failures) {
    if (std::any_of(failure->followers.begin(), failure->followers.end(), precedes)) {
      add_follower(*failure, point);
    }
  }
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

void forget_failures() {
  // They are kept, since dropping a cause could run the user's code.
  static auto* const forgotten = new std::vector<FailurePtr>;
  for (FailurePtr& failure : take([](Point) { return true; })) {
    forgotten->push_back(std::move(failure));
  }
}

void print_unseen_failures() noexcept {
  try {
    report_failures([](Point) { return true; });
  } catch (const std::exception& error) {
    print_unseen(error.what());
  }
}

}  // namespace devhal::detail
