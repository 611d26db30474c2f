#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "core/driver.h"
#include "core/use.h"
#include "stream/drains.h"

namespace devhal::detail {

/// Follows an asynchronous queue's progress, through the markers that it has been given.
/// Any thread may call. Driver errors pass through.
class MarkerLog {
 public:
  /// It advances `completed`, and reads in `issued` how much work the queue has been given.
  MarkerLog(std::atomic<std::uint64_t>& completed, const std::atomic<std::uint64_t>& issued,
            Drains& drains)
      : completed_(completed), issued_(issued), drains_(drains) {}

  /// Follows a new queue, or none. Unless `may_mark_late`, every point must be given a marker.
  void attach(Queue* queue, bool may_mark_late);

  /// Records a marker for the work up to `seq`, and gives a `timed` one in `result`. `host_writes`
  /// is the host memory that the work at `seq` writes.
  void mark(std::uint64_t seq, bool timed, Uses host_writes = {},
            std::shared_ptr<Marker>* result = nullptr);
  /// The same, unless a marker covers `seq` already.
  void cover(std::uint64_t seq);
  /// Notes that `seq` stands for native work on a queue that must not be called. It completes with
  /// the next marker, if the user names the stream again, or else with a drain.
  void defer(std::uint64_t seq);
  /// Whether only a drain can complete `seq` as yet.
  bool deferred(std::uint64_t seq) const { return seq >= first_deferred_.load(); }

  /// A marker that covers `seq`, which has been issued and is not deferred. Null if it is known to
  /// be complete.
  std::shared_ptr<Marker> covering(std::uint64_t seq);
  /// Advances `completed` as far towards `seq`, which has been issued, as the queue has come.
  void poll(std::uint64_t seq, bool may_drain);
  /// Notes that the work up to `seq` is complete.
  void reach(std::uint64_t seq);

  /// After a fault: passes on the host memory that unfinished work would have written, and then
  /// counts all issued work as complete.
  void abandon(const std::function<void(Uses)>& spoil);

 private:
  struct Entry {
    std::uint64_t seq;
    std::shared_ptr<Marker> marker;
    std::vector<Use> host_writes;
  };

  /// The deferred points up to `seq` complete with this drain.
  struct Deferral {
    std::uint64_t seq;
    std::uint64_t drain;
  };

  void append(std::uint64_t seq, bool timed, Uses host_writes);
  void advance(std::uint64_t seq);
  void poll_drains(std::uint64_t seq, bool may_drain);
  void retire_through(std::uint64_t seq);
  bool covers(std::uint64_t seq) const { return !entries_.empty() && entries_.back().seq >= seq; }
  void mark_late();

  std::atomic<std::uint64_t>& completed_;
  const std::atomic<std::uint64_t>& issued_;
  Drains& drains_;
  std::mutex mutex_;
  Queue* queue_ = nullptr;
  bool may_mark_late_ = true;
  std::deque<Entry> entries_;
  std::size_t prune_at_ = 0;
  std::vector<Deferral> deferrals_;  ///< They come after all entries.
  std::atomic<std::uint64_t> first_deferred_{UINT64_MAX};
};

}  // namespace devhal::detail
