#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/allocation.h"
#include "core/memory_source.h"
#include "core/point.h"
#include "devhal/memory.h"
#include "devhal/settings.h"
#include "pool/hooks.h"
#include "pool/occupancy.h"
#include "pool/pool_settings.h"

namespace devhal::detail {

class PoolState;

/// Whether a new block may still be in use by queued work.
enum class Readiness : std::uint8_t {
  in_order,   ///< It may: its history names that work, and its first access will wait.
  on_stream,  ///< Only by the stream that asks for it, whose later work then needs no wait.
  now,        ///< It may not, because the host fills it or hands out its address.
};

/// One device's memory. Any thread may call.
///
/// `PoolState` has the fast paths and the loop that retries a miss. It finds blocks in the `Heap`s
/// of an `Arena`, and on a miss asks the `Supply`, whose driver calls all go through the `Backing`.
/// No arena is locked across a driver call, and a free waits for no lock but an arena's.
class Pool {
 public:
  /// `name` is the device's, for messages. Reserves nothing yet.
  Pool(std::string name, MemorySource& source, const PoolSettings& settings, PoolHooks hooks = {});
  ~Pool();

  /// A block of `bytes` (not 0) for use on `stream`, or on any if that is null.
  /// Throws OutOfMemoryError, or whatever a wait throws.
  Allocation* allocate(std::size_t bytes, Timeline* stream, Readiness readiness);
  /// Takes back a block whose history holds its last uses. Never waits for queued work itself.
  /// Past a limit, or with the kind `none`, it gives memory to the driver, which may stall.
  void free(Allocation* block) noexcept;

  /// Throws ValueError, and changes nothing, if the settings cannot be applied.
  void configure(const PoolSettings& settings);
  void empty_cache();
  /// Deletes the records of freed blocks, if there are many. `unused` is called while none can be
  /// freed, and says whether nothing outside the pool can still point to one.
  void drop_spare_records(bool (*unused)());
  /// Gives back the idle memory under these bytes, which were freed a moment ago.
  void release(Address address, std::size_t bytes);
  /// The same for a free, which must not wait for a lock. False if one is taken.
  bool try_release(Address address, std::size_t bytes) noexcept;

  /// For the functions of sub_pool.h and reservation.h.
  PoolState& state() { return *state_; }

  /// Gives the driver nothing back any more. A failed device's work counts as complete, but some
  /// may still be running.
  void keep_all();

  MemoryStats stats();
  std::vector<MemorySegment> segments();
  /// The freed bytes that queued work may still use, without a look at every block.
  std::size_t pending_bytes();
  /// Each stream's last work on them.
  Clock pending_points();
  /// Calls `read` while the pool cannot change. It waits for any driver call that is under way.
  void inspect(const std::function<void(Occupancy, const MemoryStats&)>& read);
  void reset_peak_allocated();
  void reset_peak_reserved();

  // For a fork. With both locks held, in this order, no other call is half done.
  std::mutex& growth_lock();
  void lock_blocks();
  void unlock_blocks();
  /// No other call may be in progress.
  void visit_live(const std::function<void(Allocation&)>& visit);
  /// Forgets all its memory without a word to the driver. Live blocks may still be freed.
  void restart(MemorySource& source);

  /// Throws std::logic_error if an invariant is broken. No other call may be in progress.
  void validate();
  /// How many blocks its searches and sweeps have looked at.
  std::size_t visits();
  /// Gives the calling thread another arena, as contention would.
  void spread();

 private:
  std::unique_ptr<PoolState> state_;
};

}  // namespace devhal::detail
