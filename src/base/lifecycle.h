#pragma once

#include <cstdint>

// The one list of all that takes part in a fork or in the end of the process.

namespace devhal::detail {

/// The order of the runtime's locks. A thread that holds one takes only those of later ranks.
enum class LockRank : std::uint8_t {
  settings,     ///< Held while a device opens.
  pool_growth,  ///< Held while a pool calls its driver.
  sharing,      ///< The shared memory of this process.
  owners,       ///< The tables of imports and of holds.
  streams,      ///< A stream's lock, then its work's histories or its device's table of streams.
  pool_blocks,  ///< A pool's arenas.
  leaf,         ///< Under these, no other lock is taken and nothing waits.
};

/// A fork copies the memory of every thread but runs only one. So it first takes every lock, by
/// rank, and the child finds them free and what they guard whole. Declare each participant at
/// namespace scope.
class Participant {
 public:
  Participant(const Participant&) = delete;
  Participant& operator=(const Participant&) = delete;

  virtual void before_fork() noexcept {}
  /// In both processes, from the last rank to the first.
  virtual void after_fork(bool /*in_child*/) noexcept {}
  /// In the same order, once every lock is free: writes off what other threads had still to do.
  virtual void restart_in_child() noexcept {}
  /// At a normal exit, once the queues have drained.
  virtual void at_exit() noexcept {}

 protected:
  explicit Participant(LockRank rank) noexcept;
  ~Participant() = default;

 private:
  static void prepare() noexcept;
  static void resume(bool in_child) noexcept;
  friend void tell_participants_of_exit() noexcept;

  const LockRank rank_;
  Participant* earlier_ = nullptr;
  Participant* later_ = nullptr;
};

/// The usual participant: one lock, and perhaps something to reset in the child.
template <class Lock>
class HeldAcrossFork : public Participant {
 public:
  explicit HeldAcrossFork(Lock& lock, LockRank rank = LockRank::leaf,
                          void (*restart)() = nullptr) noexcept
      : Participant(rank), lock_(lock), restart_(restart) {}

 private:
  void before_fork() noexcept override { lock_.lock(); }
  void after_fork(bool /*in_child*/) noexcept override { lock_.unlock(); }
  void restart_in_child() noexcept override {
    if (restart_ != nullptr) restart_();
  }

  Lock& lock_;
  void (*restart_)();
};

void tell_participants_of_exit() noexcept;

inline constinit unsigned forks_above = 0;  ///< Only a child's handler changes it.
/// How many forks lie between the process that loaded this library and this one.
inline unsigned fork_depth() noexcept { return forks_above; }

}  // namespace devhal::detail
