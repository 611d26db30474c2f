#include "runtime/holds.h"

#include <mutex>

#include "base/lifecycle.h"
#include "devhal/detail/frontend.h"
#include "runtime/internals.h"
#include "stream/backlog.h"

namespace devhal::detail {
namespace {

/// Guards changes to every block's `holds` and `in_backlog`.
constinit SpinLock holds_lock;
HeldAcrossFork holds_across_fork(holds_lock, LockRank::owners);

}  // namespace

Holds::Holds(const std::vector<Region>& reads, const std::vector<Region>& writes) {
  for (const auto* regions : {&reads, &writes}) {
    for (const Region& region : *regions) {
      if (Allocation* block = Internals::block(region)) blocks_.push_back(block);
    }
  }
  if (blocks_.empty()) return;
  device_of(*blocks_[0]).limit_run_ahead();
  const std::lock_guard lock(holds_lock);
  for (Allocation* block : blocks_) ++block->holds;
}

Holds::~Holds() {
  const std::lock_guard lock(holds_lock);
  for (Allocation* block : blocks_) {
    if (--block->holds == 0) block->in_backlog = false;
  }
}

std::size_t Holds::bytes() const {
  std::size_t bytes = 0;
  for (const Allocation* block : blocks_) bytes += block->bytes;
  return bytes;
}

void drop_beside_holds(Allocation& block) noexcept {
  std::unique_lock lock(holds_lock);
  if (block.holds == 0) {
    lock.unlock();
    return block.owner->drop(block);
  }
  if (--block.references != block.holds || block.in_backlog) return;
  try {
    const Clock points = conflicts_of(make_use(&block, 0, block.bytes, Access::write));
    block.in_backlog = !points.empty();
    if (block.in_backlog) when_complete(points, block.bytes);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it goes uncounted.
  }
}

}  // namespace devhal::detail
