#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <random>

#include "standins/common/ledger.h"

namespace standin {

/// One record of an event, or a test's gate: it has a time once it has been reached.
using Fence = std::shared_ptr<std::optional<std::chrono::steady_clock::time_point>>;

/// A null fence is that of an event that was never recorded.
inline bool reached(const Fence& fence) { return !fence || fence->has_value(); }

/// What the queues of one device share.
struct Health {
  int misuse_status = 0;  ///< The fault of work that throws a Misuse with no status.
  int fault = 0;          ///< Once set, work is skipped, though fences are still reached.
};

/// Runs work in order on a thread of its own, after seeded delays of up to DELAY_US.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  /// The queue's address serves as the vendor's stream handle, until `close`.
  static std::shared_ptr<Queue> open(Health& health);
  /// Throws Misuse if no open queue has this handle.
  static Queue& from_handle(const void* handle);
  /// Returns at once. Work that is already queued still runs.
  void close();

  /// `body` runs without the lock, and is destroyed with it. If it throws Misuse, that is
  /// reported and the device faults. `kind` is the name under which tests inject faults.
  void push(const char* kind, std::function<void()> body);
  Fence record();
  void wait(Fence fence);

  bool idle() const { return items_.empty(); }
  std::size_t depth() const { return items_.size(); }
  Health& health() const { return health_; }

  /// Whether this thread is running queued work, from which the vendor's API is out of bounds.
  static bool inside_work();

 private:
  struct Item {
    Fence after = {};
    const char* kind = nullptr;
    std::function<void()> body = {};
    Fence signal = {};
  };

  explicit Queue(Health& health);
  void add(Item item);
  void serve();
  void run(const Item& item, std::unique_lock<std::mutex>& lock);

  Health& health_;
  std::minstd_rand random_;
  std::int64_t longest_delay_;
  std::deque<Item> items_;  ///< The first stays here while it runs.
  std::condition_variable arrival_;
  bool started_ = false;
  std::optional<Counted> open_{std::in_place, "stream"};
};

}  // namespace standin
