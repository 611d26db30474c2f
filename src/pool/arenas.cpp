#include "pool/arenas.h"

#include <mutex>

namespace devhal::detail {
namespace {

constexpr int kCollisionsBeforeMoving = 64;

struct Assignment {
  const Arenas* pool;  ///< Where the thread last moved. It uses the first arena of other pools.
  std::size_t arena;
  int collisions;
};

thread_local Assignment assignment{};

}  // namespace

Arenas::Arenas(bool poisons)
    : arenas_{std::make_unique<Arena>(poisons)},
      poisons_(poisons),
      side_(first().store(), poisons) {}

Arena& Arenas::of_this_thread() const {
  const Assignment& own = assignment;
  return *arenas_[own.pool == this && own.arena < size() ? own.arena : 0];
}

Arena& Arenas::enter_contended(Arena& arena) {
  const void* self = __builtin_thread_pointer();
  arena.lock.lock();
  // Moving would not help against a thread that only frees.
  const bool shared = arena.last_thread != self;
  arena.last_thread = self;
  if (!shared || ++assignment.collisions < kCollisionsBeforeMoving) return arena;
  arena.last_thread = nullptr;
  arena.lock.unlock();
  spread();
  Arena& other = of_this_thread();
  other.lock.lock();
  return other;
}

void Arenas::spread() {
  const std::lock_guard guard(arenas_[0]->lock);
  const std::size_t next = (moves_ + 1) % kMost;
  if (next == size()) {
    arenas_[next] = std::make_unique<Arena>(poisons_);
    count_.store(next + 1, std::memory_order_release);
  }
  ++moves_;
  assignment = {this, next, 0};
}

void Arenas::lock() noexcept {
  for (std::size_t i = 0; i < size(); ++i) arenas_[i]->lock.lock();
}

void Arenas::unlock() noexcept {
  for (std::size_t i = size(); i-- != 0;) arenas_[i]->lock.unlock();
}

}  // namespace devhal::detail
