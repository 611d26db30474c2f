#include "runtime/blocks.h"

#include "pool/sub_pool.h"
#include "runtime/exports.h"
#include "runtime/holds.h"
#include "runtime/mem_pool.h"
#include "runtime/root.h"
#include "runtime/selection.h"
#include "stream/backlog.h"
#include "stream/capture.h"

namespace devhal::detail {
namespace {

class PoolOwner final : public DeviceOwner {
 public:
  using DeviceOwner::DeviceOwner;

  void drop(Allocation& block) noexcept override {
    if (!drop_reference(block)) return;
    if (block.exported || block.may_lack_memory ||
        (block.raw_stream != nullptr && !raw_uses_are_over(block))) {
      return note_unseen_uses_and_free(block);
    }
    free(block);
  }

 private:
  /// A test that makes no call. It may say no when they are over.
  bool raw_uses_are_over(const Allocation& block) const {
    if (may_have_chosen()) return false;
    const StreamState& current = Internals::state(streams_of(device().compute()).default_stream());
    return block.raw_stream == &current && current.known_idle();
  }

  [[gnu::noinline]] void note_unseen_uses_and_free(Allocation& block) const noexcept {
    if (block.exported) forget_export(block);
    if (block.raw_stream != nullptr) fence_raw_uses(block, selected_state(device()));
    block.may_lack_memory ? free_engine_memory(block) : free(block);
  }

  void free_engine_memory(Allocation& block) const noexcept {
    const BlockRef whole(block.reservation != nullptr ? block.reservation->whole : nullptr);
    const bool plugged = block.reservation == nullptr && block.sub_pool->plugin;
    const Clock uses = plugged || whole.get() != nullptr ? block.history.pending() : Clock();
    if (whole.get() != nullptr) {
      const LoneHistoryLock lock(*whole.get());
      whole.get()->history.reset(uses);
    }
    const Address address = block.address;
    const std::size_t bytes = block.bytes;
    // A sleep poisons whole pools, and while there is any poison all work is slower.
    if (any_poison() && block.history.pending().empty()) {
      set_poison(std::array{make_use(&block, 0, bytes, Access::write)}, nullptr);
    }
    ++block.generation;
    free_special(block);
    if (plugged) return_to_plugin(address, bytes, uses);
  }

  /// A user's allocator does its own caching, so it gets its memory back as soon as may be.
  void return_to_plugin(Address address, std::size_t bytes, Clock uses) const noexcept {
    Pool& pool = device().pool();
    if (device().inherited() || (uses.empty() && pool.try_release(address, bytes))) return;
    try {
      if (uses.empty()) uses.advance({&selected_state(device()), 0});
      when_complete(uses, 0, [&pool, address, bytes] { pool.release(address, bytes); });
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): `empty_cache` will do it.
    }
  }

  void free(Allocation& block) const noexcept {
    block.generation.store(block.generation.load(std::memory_order_relaxed) + 1,
                           std::memory_order_release);
    device().pool().free(&block);
  }
};

[[gnu::always_inline]] inline BlockRef first_reference(DeviceState& device, Allocation* block) {
  // Only for a new record, since an old one's queued work may be reading the field.
  if (block->owner == nullptr) block->owner = static_cast<OpenDevice&>(device).pool_owner;
  block->raw_stream = nullptr;
  block->references.store(1, std::memory_order_relaxed);
  return BlockRef(block);
}

Timeline* user_of(const DeviceState& device, StreamState& stream) {
  return &stream.device() == &device ? &stream : nullptr;
}

[[gnu::always_inline]] inline BlockRef take_from_pool(DeviceState& device, std::size_t bytes,
                                                      StreamState& stream, Readiness readiness) {
  return first_reference(device, device.checked([&] {
    return device.pool().allocate(bytes, user_of(device, stream), readiness);
  }));
}

BlockRef take_for(Client client, DeviceState& device, std::size_t bytes, StreamState& stream,
                  Readiness readiness) {
  const std::shared_ptr<MemPoolState> pool =
      client != Client::unpooled ? chosen_mem_pool(ForeignCall::active()) : nullptr;
  if (!pool) return take_from_pool(device, bytes, stream, readiness);
  MemPoolState::Part& part = pool->part_on(device);
  if (client == Client::buffer || client == Client::pointer) part.has_unseen_uses = true;
  const bool foreign = client == Client::pointer || client == Client::host_library;
  BlockRef block = allocate_in(&part.sub_pool, device, bytes, stream, readiness, foreign);
  // A tensor from `from_dlpack` then shares the block, and so is ordered with a sleep.
  if (foreign) remember_export(*block.get());
  return block;
}

/// While some thread captures a graph, or has a `MemPool`.
[[gnu::noinline]] BlockRef allocate_with_care(DeviceState& device, std::size_t bytes,
                                              StreamState& stream, Readiness readiness,
                                              Client client) {
  std::shared_ptr<Capture> capture = any_capture() ? own_capture() : nullptr;
  if (capture && readiness != Readiness::in_order) {
    // Its data is copied once, so no replay could bring that back after a sleep.
    if (client == Client::tensor) client = Client::unpooled;
    capture = nullptr;
  }
  if (capture) capture->allocating(bytes);
  BlockRef block = take_for(client, device, bytes, stream, readiness);
  if (capture) capture->allocated(*block.get());
  return block;
}

}  // namespace

Owner* make_pool_owner(DeviceState& device) { return new PoolOwner(device); }

BlockRef own_block(DeviceState& device, Allocation* block) {
  return first_reference(device, block);
}

BlockRef allocate(DeviceState& device, std::size_t bytes, StreamState& stream, Readiness readiness,
                  Client client) {
  if (device.device().type() == DeviceType::cpu_shared) [[unlikely]] {
    return root().sharing->allocate(device, bytes, user_of(device, stream), readiness);
  }
  if (any_capture() || any_mem_pool()) [[unlikely]]
    return allocate_with_care(device, bytes, stream, readiness, client);
  return take_from_pool(device, bytes, stream, readiness);
}

BlockRef allocate_in(SubPool* sub_pool, DeviceState& device, std::size_t bytes, StreamState& stream,
                     Readiness readiness, bool foreign) {
  if (sub_pool == nullptr) return take_from_pool(device, bytes, stream, readiness);
  return first_reference(device, device.checked([&] {
    return allocate_in(*sub_pool, bytes, user_of(device, stream), readiness, foreign);
  }));
}

[[gnu::flatten]] BlockRef allocate_raw(DeviceState& device, std::size_t bytes) {
  if (bytes == 0) return {};
  const Stream& stream = selected_stream(device);
  BlockRef block =
      allocate(device, bytes, Internals::state(stream), Readiness::now, Client::buffer);
  set_raw_stream(*block.get(), stream);
  return block;
}

void set_raw_stream(Allocation& block, const Stream& stream) {
  StreamState& state = Internals::state(stream);
  block.raw_stream = &state;
  if (state.borrowed()) [[unlikely]]
    remember_export(block, &stream);
}

void fence_raw_uses(Allocation& block, StreamState& current) {
  const auto fence = [&](Point point) {
    if (point.complete()) return;
    const std::lock_guard lock(block.lock);
    block.history.fence(point);
  };
  auto& first = static_cast<StreamState&>(*block.raw_stream);
  if (&first == &current && current.known_idle()) return;
  fence(current.frontier_for_release(true));
  if (&first != &current) fence(first.own_frontier());
}

BlockRef::BlockRef(const BlockRef& other) noexcept : block_(other.block_) {
  if (block_ != nullptr) block_->references.fetch_add(1, std::memory_order_relaxed);
}

void BlockRef::release(Allocation* block) noexcept {
  if (block->holds.load(std::memory_order_relaxed) != 0) [[unlikely]]
    return drop_beside_holds(*block);
  block->owner->drop(*block);
}

}  // namespace devhal::detail
