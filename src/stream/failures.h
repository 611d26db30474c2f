#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "core/point.h"

// Failures of queued work, from when they happen until a host wait reports them.

namespace devhal::detail {

struct Failure {
  std::string message;
  std::uint64_t number = 0;  ///< In the order of their happening.
  Point origin{nullptr, 0};  ///< The work that failed, if one piece did.
  /// The last work of that stream that was queued before the user was told.
  std::atomic<std::uint64_t> queued_unaware{UINT64_MAX};
  /// Set for a *notice*: the word to one stream that it skipped a function because of this failure.
  std::shared_ptr<Failure> reason;

  // These two are emptied by the report. The cause may hold tensors alive (through a Python
  // traceback), which must not last as long as the poison that names this failure.
  std::exception_ptr cause;
  SmallVector<Point, 2> followers;  ///< On each stream, the first point that runs after it.
};

using FailurePtr = std::shared_ptr<Failure>;

/// What an exception says.
std::string describe(const std::exception_ptr& error);

/// Notes that the work at `point` failed. Call it before the point completes.
FailurePtr add_failure(Point point, std::string message, std::exception_ptr cause);
/// A failure that no wait reports, only the poison that it leaves.
FailurePtr silent_failure(std::string message);
/// Notes that the user's function at `point` was skipped. The next wait on that stream says so,
/// whatever other waits have reported; streams that wait for it do not take it on. The stream that
/// failed needs no notice for what it had queued before its failure was raised.
void add_notice(Point point, std::string message, FailurePtr reason);

/// Notes that `point`, which is not yet complete, runs after the failure.
void follow_failure(const FailurePtr& failure, Point point);
/// The same for every failure that `earlier` runs after.
void follow_failures(Point earlier, Point point);

/// Throws one DeviceError for all unreported failures that `point` runs after.
void report_failures(Point point);
/// The same for a point on each timeline, whose number `waited_through` gives.
void report_failures(const std::function<std::uint64_t(Timeline&)>& waited_through);
/// Writes all unreported failures to standard error, and forgets them.
void print_unseen_failures() noexcept;
void print_unseen(const char* message) noexcept;

}  // namespace devhal::detail
