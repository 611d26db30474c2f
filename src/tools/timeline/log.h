#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/ticks.h"
#include "core/point.h"
#include "devhal/device.h"
#include "tools/sites/call_site.h"

namespace devhal::detail::trace {

/// What a trace records, as it comes. Points tie the parts together.
struct Log {
  /// A stream: the points of a timeline from `first_seq` until the next stream has it.
  struct Stream {
    const Timeline* timeline;
    std::uint64_t first_seq;
    Device device;
    std::string label;
  };

  struct Work {
    Point point;
    const char* op;
    Ticks begin;
    Ticks end;
  };

  /// Work that was only queued between `begin` and `end`.
  struct DeviceWork : Work {
    std::int64_t done;  ///< Nanoseconds on the device's clock.
  };

  struct Wait {
    Point after;  ///< The waiting stream's last point before it.
    Point source;
    Ticks time;
    Site site;
    std::string tensor;  ///< What caused an automatic wait. Empty for the user's own.
  };

  /// Where the work from `point` on was queued, until the stream's next entry.
  struct Origin {
    Point point;
    Site site;
  };

  /// A time in which the work at `point` was ready to run, and could not.
  struct Pause {
    Point point;
    const char* name;
    Ticks begin;
    Ticks end;
  };

  /// How long in all the system ran other threads in place of the work at `point`.
  struct Preemption {
    Point point;
    std::int64_t nanoseconds;
  };

  /// A time in which the host was blocked.
  struct Blocked {
    const char* action;
    Ticks begin;
    Ticks end;
    Site site;
    Point awaited;  ///< If it is known.
    int thread;
  };

  /// A user's range.
  struct Range {
    struct Seqs {
      std::uint64_t first, last;
    };

    std::string name;
    Site site;
    int thread;
    Point inside;  ///< For a range in a launched function.
    Range* outer;
    Ticks begin;
    Ticks end = 0;  ///< 0 while it is open.
    /// The work that was queued in it, by each stream's timeline and `first_seq`.
    std::map<std::pair<Timeline*, std::uint64_t>, Seqs> work = {};
  };

  struct Memory {
    Device device;
    Ticks time;
    std::size_t allocated;
    std::size_t pending;
    std::size_t reserved;
  };

  Ticks began = 0;
  Ticks ended = 0;
  double nanoseconds_per_tick = 1;
  std::size_t limit = 0;
  std::uint64_t dropped = 0;     ///< Events beyond the limit, or whose time a driver did not give.
  Ticks full_at = 0;             ///< When the limit was reached.
  std::uint64_t unfinished = 0;  ///< Streams that were still busy at the end.
  /// For each timeline whose work was not all done where the log stops, the first such point.
  std::map<const Timeline*, std::uint64_t> cut_at;

  std::vector<Stream> streams;
  std::vector<Work> work;
  std::deque<DeviceWork> device_work;
  std::deque<Wait> waits;
  std::deque<Origin> origins;
  std::deque<Pause> pauses;
  std::deque<Preemption> preemptions;
  std::deque<Blocked> blocked;
  std::deque<Range> ranges;
  std::deque<Memory> memory;
  std::set<std::string, std::less<>> names;  ///< Those of `op`s that do not live for ever.
};

}  // namespace devhal::detail::trace
