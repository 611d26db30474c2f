#include "runtime/blocks.h"

#include "runtime/exports.h"
#include "runtime/holds.h"
#include "runtime/root.h"
#include "runtime/selection.h"
#include "stream/capture.h"

namespace devhal::detail {
namespace {

class PoolOwner final : public DeviceOwner {
 public:
  using DeviceOwner::DeviceOwner;

  void drop(Allocation& block) noexcept override {
    if (!drop_reference(block)) return;
    if (block.exported || (block.raw_stream != nullptr && !raw_uses_are_over(block))) {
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
    free(block);
  }

  void free(Allocation& block) const noexcept {
    block.generation.store(block.generation.load(std::memory_order_relaxed) + 1,
                           std::memory_order_release);
    device().pool().free(&block);
  }
};

[[gnu::always_inline]] inline BlockRef take_from_pool(DeviceState& device, std::size_t bytes,
                                                      Timeline* user, Readiness readiness) {
  Allocation* block =
      device.checked([&] { return device.pool().allocate(bytes, user, readiness); });
  // Only for a new record, since an old one's queued work may be reading the field.
  if (block->owner == nullptr) block->owner = static_cast<OpenDevice&>(device).pool_owner;
  block->raw_stream = nullptr;
  block->references.store(1, std::memory_order_relaxed);
  return BlockRef(block);
}

[[gnu::noinline]] BlockRef allocate_beside_capture(DeviceState& device, std::size_t bytes,
                                                   Timeline* user) {
  const std::shared_ptr<Capture> capture = own_capture();
  if (capture) capture->allocating(bytes);
  BlockRef block = take_from_pool(device, bytes, user, Readiness::in_order);
  if (capture) capture->allocated(*block.get());
  return block;
}

}  // namespace

Owner* make_pool_owner(DeviceState& device) { return new PoolOwner(device); }

BlockRef allocate(DeviceState& device, std::size_t bytes, StreamState& stream,
                  Readiness readiness) {
  Timeline* const user = &stream.device() == &device ? &stream : nullptr;
  if (device.device().type() == DeviceType::cpu_shared) [[unlikely]] {
    return root().sharing->allocate(device, bytes, user, readiness);
  }
  if (any_capture() && readiness == Readiness::in_order) [[unlikely]]
    return allocate_beside_capture(device, bytes, user);
  return take_from_pool(device, bytes, user, readiness);
}

[[gnu::flatten]] BlockRef allocate_raw(DeviceState& device, std::size_t bytes) {
  if (bytes == 0) return {};
  const Stream& stream = selected_stream(device);
  BlockRef block = allocate(device, bytes, Internals::state(stream), Readiness::now);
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
