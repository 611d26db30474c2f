#include "runtime/growth.h"

#include "base/text.h"
#include "pool/presence.h"
#include "pool/reservation.h"
#include "runtime/blocks.h"
#include "runtime/mem_pool.h"
#include "runtime/selection.h"
#include "stream/capture.h"
#include "stream/gaps.h"

namespace devhal::detail {
namespace {

DeviceState& device_for(const char* op, const Allocation& block) {
  if (block.reservation == nullptr) {
    throw ValueError(concat(op,
                            ": this tensor always has its memory; make one that grows with "
                            "empty(..., committed=False)"));
  }
  require_no_capture(op);
  device_of(block).require_healthy();
  return device_of(block);
}

}  // namespace

BlockRef reserve_block(DeviceState& device, std::size_t bytes) {
  if (device.device().type() == DeviceType::cpu_shared) {
    throw ValueError(
        "empty: other processes cannot follow a tensor's growth, so one on cpu_shared must be "
        "committed");
  }
  const std::shared_ptr<MemPoolState> pool = chosen_mem_pool(false);
  SubPool* const sub_pool = pool ? &pool->part_on(device).sub_pool : nullptr;
  return own_block(device, device.checked([&] {
    return reserve(device.pool().state(), bytes, sub_pool, &selected_state(device),
                   sub_pool == nullptr || !sub_pool->plugin);
  }));
}

void give_address(Allocation& block) {
  if (!needs_whole(block)) return;
  DeviceState& device = device_of(block);
  BlockRef whole = allocate_in(block.sub_pool, device, block.bytes, selected_state(device),
                               Readiness::in_order, false);
  if (attach_whole(block, *whole.get())) ++whole.get()->references;  // Its free drops it.
}

void commit_bytes(Allocation& block, ByteRange range) {
  DeviceState& device = device_for("commit", block);
  if (range.empty()) return;
  give_address(block);
  if (any_poison()) {
    for (const ByteRange gap : uncommitted_in(block, range)) {
      forget_poison(selected_state(device), "commit",
                    make_use(&block, gap.begin, gap.end - gap.begin, Access::write));
    }
  }
  device.checked([&] { commit(block, range); });
}

void decommit_bytes(Allocation& block, ByteRange range) {
  device_for("decommit", block);
  if (range.empty()) return;
  decommit(block, range);
  const Use given_up = make_use(&block, range.begin, range.end - range.begin, Access::write);
  forget_later_poison("decommit", given_up);
  notify(&Observer::addresses_released, given_up);
}

}  // namespace devhal::detail
