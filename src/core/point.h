#pragma once

#include <atomic>
#include <cstdint>

#include "base/spin.h"
#include "devhal/detail/small_vector.h"

namespace devhal::detail {

/// The progress of one stream. Its work is numbered from 1 and completes in that order.
///
/// A timeline is never destroyed while a point may name it. The runtime hands a drained one to
/// the next new stream, whose numbers go on from there, so a point needs no reference count.
class Timeline {
 public:
  std::uint64_t submitted() const { return submitted_.load(std::memory_order_acquire); }
  /// The last work known to be complete. It lags on an accelerator until someone polls.
  std::uint64_t completed() const { return completed_.load(std::memory_order_acquire); }
  /// True while some point here runs after a failure that no wait has reported yet.
  bool carries_failure() const { return failures_.load(std::memory_order_acquire) != 0; }
  void count_failures(int change) { failures_.fetch_add(change, std::memory_order_acq_rel); }

  /// Whether `seq` is complete, asking the driver if need be. Never waits for the work. It releases
  /// the front end's lock for a moment, so a caller who holds another lock releases that one first.
  virtual bool poll(std::uint64_t seq) noexcept = 0;
  /// The same, for a caller who can do without the work. It never makes the device drain.
  virtual bool peek(std::uint64_t seq) noexcept { return poll(seq); }
  /// Blocks until `seq` is complete, without reporting failures. Call it with no lock held.
  /// Throws if the wait is interrupted or this thread may not wait.
  virtual void await(std::uint64_t seq) = 0;

 protected:
  ~Timeline() = default;

  alignas(kCacheLine) std::atomic<std::uint64_t> submitted_{0};
  alignas(kCacheLine) std::atomic<std::uint64_t> completed_{0};
  std::atomic<int> failures_{0};
};

/// One piece of queued work, and with it all earlier work of its stream.
struct Point {
  Timeline* timeline;
  std::uint64_t seq;

  /// Known to be complete. Makes no driver call.
  bool complete() const { return timeline->completed() >= seq; }
  bool poll() const { return complete() || timeline->poll(seq); }
  bool peek() const { return complete() || timeline->peek(seq); }
  /// Complete, and a wait for it has no failure to pass on: it can be forgotten.
  bool settled() const { return complete() && !timeline->carries_failure(); }

  friend bool operator==(const Point&, const Point&) = default;
};

/// The work submitted to a timeline so far.
inline Point latest(Timeline& timeline) { return {&timeline, timeline.submitted()}; }

/// A set of points with at most one, the latest, for each timeline.
class Clock {
 public:
  bool empty() const { return points_.empty(); }
  std::size_t size() const { return points_.size(); }
  const Point* begin() const { return points_.begin(); }
  const Point* end() const { return points_.end(); }

  bool covers(Point point) const {
    for (const Point& own : points_) {
      if (own.timeline == point.timeline) return own.seq >= point.seq;
    }
    return false;
  }

  void advance(Point point) {
    for (Point& own : points_) {
      if (own.timeline == point.timeline) {
        own.seq = std::max(own.seq, point.seq);
        return;
      }
    }
    points_.push_back(point);
  }

  void merge(const Clock& other) {
    for (const Point& point : other) advance(point);
  }

  template <class Predicate>
  void erase_if(Predicate predicate) {
    points_.erase_if(predicate);
  }
  void drop_complete() {
    erase_if([](const Point& point) { return point.complete(); });
  }
  void clear() { points_.clear(); }

 private:
  SmallVector<Point, 2> points_;
};

}  // namespace devhal::detail
