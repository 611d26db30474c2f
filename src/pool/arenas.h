#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>

#include "pool/arena.h"
#include "pool/side_heaps.h"

namespace devhal::detail {

/// A pool's arenas. There is one, which packs best, until threads keep meeting at its lock; then
/// they move apart. Locking this object locks every arena, and only then may it be iterated.
class Arenas {
 public:
  static constexpr std::size_t kMost = 8;

  explicit Arenas(bool poisons);

  /// Locks and returns the calling thread's arena.
  Arena& enter() {
    Arena& arena = size() == 1 ? *arenas_[0] : of_this_thread();
    return try_enter(arena) ? arena : enter_contended(arena);
  }
  /// The same without a call. Null if there are several arenas, or the lock is taken.
  Arena* try_enter() { return size() == 1 && try_enter(*arenas_[0]) ? arenas_[0].get() : nullptr; }

  void lock() noexcept;
  void unlock() noexcept;

  std::size_t size() const { return count_.load(std::memory_order_acquire); }
  const std::unique_ptr<Arena>* begin() const { return arenas_.data(); }
  const std::unique_ptr<Arena>* end() const { return begin() + size(); }

  Arena& first() const { return *arenas_[0]; }
  SideHeaps& side() { return side_; }
  /// Visits every heap that may have pending blocks or idle memory.
  template <class Visit>
  void for_each_heap(Visit visit) {
    for (const auto& arena : *this) {
      for (Heap& heap : arena->heaps()) visit(heap);
    }
    visit(side_.of_reservations());
    for (Heap* heap : side_.listed()) visit(*heap);
  }

  /// Moves the calling thread to another arena. The caller holds no lock.
  void spread();

 private:
  static bool try_enter(Arena& arena) {
    if (!arena.lock.try_lock()) return false;
    arena.last_thread = __builtin_thread_pointer();
    return true;
  }
  Arena& of_this_thread() const;
  Arena& enter_contended(Arena& arena);

  std::atomic<std::size_t> count_{1};  ///< Rises under the first arena's lock.
  std::array<std::unique_ptr<Arena>, kMost> arenas_;
  std::size_t moves_ = 0;
  const bool poisons_;
  SideHeaps side_;
};

}  // namespace devhal::detail
