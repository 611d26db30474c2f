// The life of a shared block, and sending it.

#include "runtime/blocks.h"
#include "base/last_error.h"
#include "runtime/exports.h"
#include "runtime/root.h"
#include "runtime/selection.h"
#include "sharing/fork.h"
#include "sharing/sharing.h"
#include "sharing/state.h"
#include "stream/backlog.h"

namespace devhal::detail {
namespace {

/// Looks for blocks that have come back, with an effort in proportion to the request.
void take_back(SharingState& state, std::size_t bytes) {
  Freed freed;
  const std::lock_guard lock(state.mutex);
  state.sweeps_since_allocation = 0;
  state.finish_held_by_others(2 + bytes / 4096, freed);
}

BlockRef publish(SharingState& state, DeviceState& device, Allocation& backing) {
  const std::lock_guard lock(state.mutex);
  const std::shared_ptr<Mapping>& mapping = state.own_segments.at(backing.address.handle);
  const Device where = device.device();
  const ipc::Entry entry = state.own->ledger.publish(
      {mapping->segment, mapping->bytes, backing.address.offset, backing.bytes,
       where.is_host() ? 0 : static_cast<std::uint64_t>(where.type())});
  SharedBlock& block = state.new_block(*state.own, entry, device);
  block.address = backing.address;
  block.bytes = backing.bytes;
  block.history.reset(backing.history.pending());
  block.mapping = mapping;
  block.backing = &backing;
  block.references = 1;
  return BlockRef(&block);
}

BlockRef allocate_from(Pool& pool, DeviceState& device, std::size_t bytes, Timeline* stream,
                       Readiness readiness) {
  Allocation* backing = pool.allocate(bytes, stream, readiness);
  try {
    return publish(sharing_state(), device, *backing);
  } catch (...) {
    pool.free(backing);
    throw;
  }
}

BlockName block_name_for(const SharedBlock& block) {
  if (block.store == nullptr) {
    throw DeviceError(
        "this process can use the shared memory that it inherited but not send it, because at the "
        "fork too many processes used it, or the parent had closed its descriptor or had too many "
        "open files; send it from the parent");
  }
  return {block.store->name, block.store->ledger.id_of(block.entry)};
}

constexpr Sharing kSharing{shared_host_memory, allocate_shared, collect_shared};
[[gnu::constructor]] void plug_in() { root().sharing = &kSharing; }

}  // namespace

BlockRef allocate_shared(DeviceState& device, std::size_t bytes, Timeline* stream,
                         Readiness readiness) {
  return device.checked([&] {
    Pool& pool = shared_pool(device);
    take_back(sharing_state(), bytes);
    try {
      const QuietErrors quiet;
      return allocate_from(pool, device, bytes, stream, readiness);
    } catch (const OutOfMemoryError&) {
      collect_shared();
      if (!device.device().is_host()) device.release_idle_memory();
      return allocate_from(pool, device, bytes, stream, readiness);
    }
  });
}

void SharedOwner::drop(Allocation& allocation) noexcept {
  auto& block = static_cast<SharedBlock&>(allocation);
  SharingState& state = sharing_state();
  StreamState& current = selected_state(device());
  const Unlocked unlocked(Root::has_accelerator);
  Freed freed;
  const std::lock_guard lock(state.mutex);
  if (block.raw_stream != nullptr) fence_raw_uses(block, current);
  if (--block.references != 0) return;
  if (block.exported) forget_export(block);
  if (block.store == nullptr) return;
  need_sweeper();
  if (block.backing == nullptr) {
    if (!block.listed) state.finish_received(block);
    return;
  }
  block.store->ledger.drop(block.entry);
  if (!block.listed && !state.try_finish(block, freed)) {
    block.listed = true;
    state.held_by_others.push_back(&block);
  }
}

BlockName block_name_of(const Allocation& block) {
  return block_name_for(static_cast<const SharedBlock&>(block));
}

BlockName send_shared(Allocation& allocation, bool with_receipt) {
  auto& block = static_cast<SharedBlock&>(allocation);
  BlockName block_name = block_name_for(block);
  const std::lock_guard lock(sharing_state().mutex);
  Store& store = *block.store;
  store.ensure_keeper();
  if (Mapping& mapping = *block.mapping; block.backing && mapping.driver && !mapping.sent) {
    store.deposit(mapping);
    mapping.sent = true;
  }
  if (with_receipt) {
    block_name.receipt = store.ledger.send_once(block.entry);
  } else {
    store.ledger.send(block.entry);
  }
  need_sweeper();
  return block_name;
}

void collect_shared() {
  collect_backlog();
  const Unlocked unlocked(Root::has_accelerator);
  release_for_ended_children();
  SharingState& state = sharing_state();
  Freed freed;
  const std::lock_guard lock(state.mutex);
  if (state.own != nullptr) state.own->ledger.sweep_members();
  state.finish_held_by_others(SIZE_MAX, freed);
}

}  // namespace devhal::detail
