#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

#include "devhal/device.h"
#include "devhal/export.h"

namespace devhal {

/// Records what every stream and thread of the process does, until `stop` or the end of the scope,
/// and then writes a timeline that Perfetto opens. A process records one at a time.
class DEVHAL_API Trace {
 public:
  /// The default memory for events: 32 MiB, which holds about 800,000 operations.
  static constexpr std::size_t kDefaultLimit = std::size_t{32} << 20;

  /// Starts to record, for the file `path`. Events beyond `limit` bytes of memory are dropped, and
  /// writing the file briefly takes about ten times the events' memory. Throws `ValueError` if the
  /// file cannot be written, and `DeviceError` if another trace is on.
  explicit Trace(const std::string& path, std::size_t limit = kDefaultLimit);
  /// Calls `stop`, with no wait if an exception ends the scope. Errors go to standard error.
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// Waits for the work queued so far, and writes the file. What is unfinished after `timeout` is
  /// left out. Later calls do nothing, and so does a call in the child of a fork.
  void stop(Timeout timeout = {});

  /// Busy time per stream and per op, overlap and the longest stalls. Empty until `stop`.
  const std::string& summary() const { return summary_; }
  /// How many events are missing from the file: those beyond the limit, and those that an
  /// accelerator did not time. It is 0 until `stop`.
  std::uint64_t dropped() const { return dropped_; }

 private:
  void write();

  std::string path_;
  std::string summary_;
  std::uint64_t dropped_ = 0;
  int process_ = 0;  ///< The id of the process that records, or 0 once stopped.
  int exceptions_ = std::uncaught_exceptions();
};

/// Names its scope in the timeline: on the thread's track, or in a launched function on the
/// stream's. Each stream's track also shows the span of the work that this thread queues on it in
/// the scope. It does nothing while no trace is on.
class DEVHAL_API TraceRange {
 public:
  /// Begins the range. It appears only if it both begins and ends within one trace.
  explicit TraceRange(std::string_view name);
  ~TraceRange();
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;

 private:
  std::uint64_t id_;
  std::uint64_t outer_;
};

}  // namespace devhal
