#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "stream/issuer.h"

namespace devhal::detail {

/// Storage for a stream's waiting tasks, indexed by their sequence numbers. The stream's counters
/// say which slots are full, so the ring itself shares nothing between threads.
class TaskRing {
 public:
  static constexpr std::uint64_t kSlots = 2048;

  /// Builds a task in place. It needs `void run(Issuer&, std::uint64_t seq) noexcept`.
  template <class Task, class... Arguments>
  void emplace(std::uint64_t seq, Arguments&&... arguments) {
    static_assert(sizeof(Task) <= sizeof(Slot::payload) && alignof(Task) <= alignof(void*));
    Slot& slot = at(seq);
    new (slot.payload) Task(std::forward<Arguments>(arguments)...);
    slot.consume = [](void* payload, Issuer& issuer, std::uint64_t number) {
      Task* task = std::launder(static_cast<Task*>(payload));
      task->run(issuer, number);
      task->~Task();
    };
    prefetch_for_write(&at(seq + kLookAhead));
  }

  /// Runs a task and destroys it.
  void consume(std::uint64_t seq, Issuer& issuer) {
    Slot& slot = at(seq);
    slot.consume(slot.payload, issuer, seq);
  }

 private:
  static constexpr std::uint64_t kLookAhead = 8;

  struct alignas(64) Slot {
    void (*consume)(void* payload, Issuer& issuer, std::uint64_t seq);
    std::byte payload[376];
  };

  Slot& at(std::uint64_t seq) { return slots_[seq % kSlots]; }

  /// The other thread touched the slot last, and fetching it takes longer than a whole submit.
  static void prefetch_for_write(const void* address) {
#if defined(__x86_64__)
    asm("prefetchw (%0)" : : "r"(address));  // A no-op on the few CPUs that lack it.
#else
    __builtin_prefetch(address, 1);
#endif
  }

  Slot slots_[kSlots];  // Not initialised, so that only the pages in use are resident.
};

}  // namespace devhal::detail
