#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "tools/timeline/log.h"

namespace devhal::detail::trace {

/// Nanoseconds since the trace began.
using Time = std::int64_t;

struct Track;

struct Slice {
  /// Of two slices with the same times, that of the earlier kind encloses the other.
  enum class Kind : std::uint8_t { range_work, work, wait, automatic_wait, blocked, range, pause };

  Time duration() const { return end - begin; }
  /// For how long work really ran.
  Time busy() const { return duration() - paused - preempted; }
  /// What a wait or a blocked host was waiting for, in words. Needs `on`.
  std::string cause() const;
  bool has_users_line() const;

  Time begin;
  Time end;
  const char* name;
  Kind kind;
  Site site = 0;
  const char* tensor = nullptr;      ///< What caused an automatic wait.
  const Track* on = nullptr;         ///< The stream that is waited for,
  const Slice* waits_for = nullptr;  ///< and its last work before that, if the trace has any.
  const Slice* holds_up = nullptr;   ///< The waiting stream's next work.
  const Track* through = nullptr;    ///< The stream that was named, if it only waited for `on`.
  bool unfinished = false;           ///< What is waited for was not done where the chart stops.
  bool within_work = false;          ///< Of a pause: it came after its work had begun.
  Time paused = 0;                   ///< Of work: the pauses within it,
  Time preempted = 0;                ///< and the time between those in which it had no core.
};

/// A stream or a host thread.
struct Track {
  std::string name;
  const Device* device = nullptr;  ///< Null for a thread.
  std::vector<Slice> work;         ///< In order, and not overlapping.
  std::deque<Slice> others;
};

/// A log with its times on one clock, and the waits worked out. It points into the log.
struct Chart {
  explicit Chart(const Log& recorded);
  Chart(const Chart&) = delete;
  Chart& operator=(const Chart&) = delete;

  Time time_of(Ticks ticks) const;
  /// Until the trace ended, or reached its limit.
  Time length() const { return time_of(log.full_at != 0 ? log.full_at : log.ended); }

  const Log& log;
  std::deque<Track> tracks;  ///< The streams, then the threads.
};

/// Busy times by stream and by op, overlap and the longest stalls, as text.
std::string summarize(const Chart& chart);
/// The Chrome trace event format, which Perfetto opens.
std::string chrome_json(const Chart& chart, const std::string& summary);

}  // namespace devhal::detail::trace
