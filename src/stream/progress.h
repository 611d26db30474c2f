#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "core/point.h"
#include "stream/blockers.h"
#include "stream/device_state.h"
#include "stream/markers.h"
#include "stream/wait.h"

namespace devhal::detail {

/// How far a stream has come, and how to wait for it. Any thread may call.
///
/// Work is *submitted* by the user, *issued* to the driver, and then *complete*. A synchronous
/// driver completes work by issuing it.
class Progress : public Timeline {
 public:
  DeviceState& device() const { return device_; }
  bool synchronous() const { return synchronous_; }
  /// Timelines are numbered from 0, for those who keep something for each.
  std::size_t index() const { return index_; }
  /// The stream that has the timeline now: its name in messages, and the number of its first work.
  std::string label() const;
  std::uint64_t first_seq() const { return first_seq_.load(std::memory_order_relaxed); }
  std::uint64_t issued() const { return issued_.load(std::memory_order_acquire); }
  MarkerLog& markers() { return markers_; }
  Blockers& blockers() { return blockers_; }
  const Blockers& blockers() const { return blockers_; }
  /// The latest work that is not known to be complete, for the report of a fault.
  std::string ops_in_flight() const;

  // None of these reports failures.
  bool poll(std::uint64_t seq) noexcept override { return ask_driver(seq, true); }
  bool peek(std::uint64_t seq) noexcept override { return ask_driver(seq, false); }
  void await(std::uint64_t seq) override;
  /// Each returns false if the wait's time runs out.
  bool wait_issued(std::uint64_t seq, Wait& wait);
  bool wait_complete(std::uint64_t seq, Wait& wait);
  /// The same, but gives up once the work is found to be behind a user's function or native work.
  void wait_for_own_work(std::uint64_t seq, Wait& wait);
  /// Returns whether `seq` has been issued. If not, `Signal::bell` will ring when it is.
  bool ring_when_issued(std::uint64_t seq) { return signal_.ring_at(issued_, seq); }

  // For whoever issues.
  void note_in_flight(const char* name, std::uint64_t seq) {
    RecentOp& recent = recent_[seq % recent_.size()];
    recent.op.store(name, std::memory_order_relaxed);
    recent.seq.store(seq, std::memory_order_release);
  }
  void publish(std::uint64_t seq) noexcept { signal_.publish(issued_, seq); }

  /// Returns a test of whether all work that any stream has now has been issued. It takes no lock.
  static std::function<bool()> watch_all_issued();
  /// Whether all work of every stream is known to be complete. It takes no lock.
  static bool all_complete();

 protected:
  explicit Progress(DeviceState& device);
  ~Progress() = default;

  void begin_stream(std::string label);
  /// In a forked child, counts all work as complete.
  void write_off() { completed_ = issued_ = submitted(); }

 private:
  struct RecentOp {
    std::atomic<std::uint64_t> seq{0};
    std::atomic<const char*> op{nullptr};
  };

  bool ask_driver(std::uint64_t seq, bool may_drain) noexcept;

  // Written by whoever issues.
  Signal signal_;
  std::atomic<std::uint64_t> issued_if_asynchronous_{0};

  // Constant while a stream is open.
  alignas(kCacheLine) DeviceState& device_;
  const bool synchronous_;
  std::atomic<std::uint64_t>& issued_;
  std::size_t index_ = 0;
  const Progress* older_ = nullptr;  ///< In the list of all that were ever made.
  std::atomic<std::uint64_t> first_seq_{0};
  std::string label_;

  alignas(kCacheLine) MarkerLog markers_;
  std::array<RecentOp, 16> recent_;
  alignas(kCacheLine) Blockers blockers_;
};

inline Progress& progress_of(Point point) { return static_cast<Progress&>(*point.timeline); }

}  // namespace devhal::detail
