#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/spin.h"
#include "core/address.h"
#include "core/history.h"

namespace devhal::detail {

struct Allocation;
struct Reservation;
struct SubPool;

/// What frees a block: its device's pool, the table of imports, or shared memory.
class Owner {
 public:
  /// Gives up one reference, and with the last one the block. Never waits for queued work.
  virtual void drop(Allocation& block) noexcept = 0;
  /// Whether other processes may use the blocks.
  virtual bool shares() const { return false; }

 protected:
  ~Owner() = default;
};

/// A live block of memory, as the layers above the pool see it.
///
/// The pool recycles these records, and deletes none while there is queued work, poison or an
/// active observer. So those may keep a pointer to a freed one, and tell by `generation` that it is
/// gone.
struct Allocation {
  // Set by the pool.
  Address address;
  std::size_t bytes = 0;  ///< As requested.

  // Kept by the runtime.
  Owner* owner = nullptr;                    ///< The same for the whole life of the record.
  std::atomic<std::uint64_t> generation{0};  ///< Counts frees. The pool leaves it alone.
  std::atomic<std::uint32_t> references{0};
  std::atomic<std::uint32_t> holds{0};  ///< How many of the references are queued work's.
  /// For imported memory, which belongs to no pool: the record that keeps its history, by address.
  Allocation* address_space = nullptr;

  // Uses that the runtime does not see, which the free must allow for.
  Timeline* raw_stream = nullptr;          ///< For raw memory, the stream that allocated it.
  bool exported = false;                   ///< Another library has been given its address.
  std::atomic<bool> address_taken{false};  ///< Kept only for a block that a capture has made.

  bool in_backlog = false;  ///< Only its holds are left, and the backlog has counted it.

  /// Set by the pool if `sub_pool` or `reservation` is. Only then must a use be checked.
  bool may_lack_memory = false;
  bool asleep = false;

  SpinLock lock;  ///< Guards `history` and `asleep` while the block is live.
  /// From the pool: what the first access must wait for. To the pool: the last uses.
  History history;

  SubPool* sub_pool = nullptr;         ///< For a block of a user's `MemPool`.
  Reservation* reservation = nullptr;  ///< For one whose bytes get memory only by a commit.

  /// The flag comes first, since ordinary work has its cache line already.
  bool grows_in_place() const { return may_lack_memory && reservation != nullptr; }
};

}  // namespace devhal::detail
