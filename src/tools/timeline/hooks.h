#pragma once

#include <cstdint>

#include "core/layouts.h"
#include "core/tracing.h"
#include "core/use.h"
#include "devhal/device.h"
#include "tools/timeline/ticks.h"

// What the runtime tells a trace, if `tracing()`. None of these throws or waits.

namespace devhal::detail {
class StreamState;
}

namespace devhal::detail::trace {

/// Times one piece of work on whichever thread issues it.
class WorkScope {
 public:
  /// `began` is for work that started earlier, and otherwise 0.
  WorkScope(StreamState& stream, const char* op, std::uint64_t seq, Ticks began)
      : stream_(stream), op_(op), seq_(seq) {
    if (tracing()) [[unlikely]]
      begin_ = began != 0 ? began : now();
  }
  ~WorkScope() {
    if (tracing()) [[unlikely]]
      note_work(stream_, op_, seq_, begin_);
  }
  WorkScope(const WorkScope&) = delete;
  WorkScope& operator=(const WorkScope&) = delete;

 private:
  static void note_work(StreamState& stream, const char* op, std::uint64_t seq,
                        Ticks begin) noexcept;

  StreamState& stream_;
  const char* op_;
  std::uint64_t seq_;
  Ticks begin_ = 0;  ///< Stays 0 for work that was running when the trace began.
};

/// The user's own wait, about to be submitted. The stream is locked.
void note_wait(StreamState& stream, Point source) noexcept;
/// The waits that the work at `seq` was given. Its histories are locked, and do not hold it yet.
void note_automatic_waits(StreamState& stream, std::uint64_t seq, const Clock& waits, Uses uses,
                          const Layouts& layouts) noexcept;
/// Reads a pool's statistics.
void note_memory(Device device) noexcept;

}  // namespace devhal::detail::trace
