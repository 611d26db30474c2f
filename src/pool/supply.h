#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pool/arenas.h"
#include "pool/backing.h"
#include "pool/policy.h"
#include "pool/stats.h"

namespace devhal::detail {

struct Request {
  std::size_t bytes;
  Placement placement;
  Arena* arena;
  Timeline* stream;         ///< Whose pending work is as good as complete. May be null.
  bool may_inherit;         ///< The block may come with any stream's pending work.
  bool may_wait = true;     ///< If not, the run-ahead bound does not hold it back.
  std::size_t backlog = 0;  ///< Bytes outside the pool that count against that bound.
  Heap* side = nullptr;     ///< The only heap that may serve it, if there is one.

  Heap& heap() const { return side != nullptr ? *side : arena->heap(placement.heap_kind); }
};

/// Feeds the heaps when they have no block for a request, and takes idle memory back. One thread
/// at a time, with no arena locked: it locks them itself, but never across a driver call.
class Supply {
 public:
  /// A live block, or else points after any of which another attempt may succeed, or neither.
  struct Outcome {
    Block* block = nullptr;
    Clock wait = {};
    bool done = false;        ///< It has succeeded, though it has no block to give.
    bool hopeless = false;    ///< Nothing that is freed could help.
    std::string reason = {};  ///< The error's message, unless the device simply lacks memory.
  };

  /// The limit in `settings` is a number of bytes, never the default.
  Supply(Arenas& arenas, PoolStats& totals, Backing& backing, const PoolSettings& settings)
      : arenas_(arenas), stats_(totals), backing_(backing), settings_(settings) {}

  Outcome attempt(const Request& request);
  /// The same, for a segment of its own from a user's allocator.
  Outcome attempt(const Request& request, const std::shared_ptr<MemorySource>& plugin);
  bool pages_move() const { return settings_.kind == PoolKind::remap && backing_.has_pages(); }

  // The parts of an attempt for addresses that the caller has chosen.

  /// Does what `tidy` does, and returns the points after any of which more memory is idle. The
  /// arenas are locked.
  Clock begin_attempt();
  /// Whether so many bytes may be live, under the limit and in what the device says is free.
  bool admits(std::size_t live);
  /// Makes sure that `bytes` of new memory may be reserved, by releasing what is idle.
  bool make_room(std::size_t bytes);
  /// Makes sure that `fill` may find `bytes` of pages. False if the request is to wait or fail.
  bool find_pages(const Request& request, std::size_t bytes);
  /// Puts idle or else new pages in a gap, where they are idle. Returns whether it has put all.
  /// `guard` holds the arenas, and is released meanwhile.
  bool fill(const Request& request, const Gap& gap, std::unique_lock<Arenas>& guard) {
    return fill(request, gap, Growth::thrifty, guard);
  }

  /// The size of the segment that a block of `size` may have to itself, or 0. Any lock serves.
  std::size_t size_alone(std::size_t size) const {
    if (size < kSmallestAlone || settings_.kind != PoolKind::remap || !backing_.has_costly_pages())
      return 0;
    return own_segment_size(size, backing_.traits().page_size);
  }
  /// Gives idle memory to the driver until `bytes` have gone, or none is left. Returns the bytes.
  std::size_t release(std::size_t bytes);
  void release_at(Address address, std::size_t bytes);
  /// Releases the idle pages of reservations, of spare side heaps, and of `own`, which may be null.
  void release_side(Heap* own);
  /// Releases all that is idle, with the address ranges that become empty.
  void release_all();
  /// Releases everything, in use or not.
  void dismantle() noexcept;

  /// Brings the heaps up to date with what is known to be complete. The arenas are locked.
  void tidy() noexcept;
  /// False if `release` would find nothing. The arenas are locked.
  bool may_release() const;

 private:
  enum class Growth : std::uint8_t {
    none,     ///< Idle pages must cover it.
    thrifty,  ///< Only by what they cannot cover.
    freely,   ///< Also to let a workload settle.
  };
  struct Refill;

  Block* grow(const Request& request, Growth growth);
  Block* add_own_segment(const Request& request);
  void make_room_for_pages(const Request& request);
  Block* refill(const Request& request, Growth growth, bool& lacks_addresses);
  bool fill(const Request& request, const Gap& gap, Growth growth, std::unique_lock<Arenas>& guard);
  std::size_t idle_page_bytes() const;
  bool plan(const Request& request, const Gap& gap, Growth growth, Refill& refill);
  void carry_out(Refill& refill);
  void conclude(const Refill& refill);
  bool add_range(const Request& request);
  Block* add_segment(const Request& request, std::size_t size,
                     const std::shared_ptr<MemorySource>& plugin = {});
  void make_room_for_segment(const Request& request, std::size_t size);
  std::size_t release_segments(std::size_t bytes);
  template <class Claim>
  std::size_t give_back(Claim claim);
  void release_empty_ranges();

  Block* take_own(const Request& request);
  Block* take_any(const Request& request);
  void tidy_and_watch(Clock& points);
  bool may_run_ahead(const Request& request) const;
  Block* finish(Block* block, const Request& request);
  std::size_t headroom() const;
  void measure_ceiling();
  /// Notes that the driver refused so many more bytes, so that this attempt does not ask again.
  void lower_ceiling(std::size_t refused);

  Arenas& arenas_;
  PoolStats& stats_;
  Backing& backing_;
  const PoolSettings& settings_;
  Settling settling_;
  std::size_t ceiling_ = 0;  ///< What the limit and the device let this attempt reserve.
  std::size_t unasked_ = 0;  ///< What MXNet's kinds may take before they check their reserve again.
};

}  // namespace devhal::detail
