#include "devhal/buffer.h"

#include "base/text.h"
#include "exchange/imports.h"
#include "runtime/exports.h"
#include "runtime/internals.h"
#include "runtime/native_memory.h"
#include "runtime/registry.h"
#include "runtime/selection.h"
#include "sharing/sharing.h"
#include "stream/stream_state.h"

namespace devhal {
namespace detail {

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
  fence(current.frontier_for_release(true));
  if (&first != &current) fence(first.own_frontier());
}

BlockRef allocate(DeviceState& device, std::size_t bytes, StreamState& stream,
                  Readiness readiness) {
  Timeline* const user = &stream.device() == &device ? &stream : nullptr;
  if (device.device().type() == DeviceType::cpu_shared) [[unlikely]] {
    return allocate_shared(device, bytes, user, readiness);
  }
  Allocation* block =
      device.checked([&] { return device.pool().allocate(bytes, user, readiness); });
  if (block->device != &device)
    block->device = &device;  // Its last owner's work may be reading it.
  block->raw_stream = nullptr;
  block->references.store(1, std::memory_order_relaxed);
  return BlockRef(block);
}

BlockRef::BlockRef(const BlockRef& other) noexcept : block_(other.block_) {
  if (block_ != nullptr) block_->references.fetch_add(1, std::memory_order_relaxed);
}

void BlockRef::release(Allocation* block) noexcept {
  if (block->shared) [[unlikely]]
    return release_shared(block);
  if (block->references.load(std::memory_order_acquire) != 1 &&
      block->references.fetch_sub(1, std::memory_order_acq_rel) != 1) {
    return;
  }
  if (block->exported) forget_export(*block);
  if (block->address_space != nullptr) return release_import(block);
  if (block->raw_stream != nullptr) fence_raw_uses(*block, selected_state(*block->device));
  block->generation.store(block->generation.load(std::memory_order_relaxed) + 1,
                          std::memory_order_release);
  block->device->pool().free(block);
}

}  // namespace detail

using namespace detail;

Buffer::Buffer(std::size_t bytes, Device device) : device_(device) {
  DeviceState& state = open_device(device);
  if (bytes == 0) return;
  const Stream& stream = selected_stream(state);
  block_ = allocate(state, bytes, Internals::state(stream), Readiness::now);
  set_raw_stream(*block_.get(), stream);
}

void* Buffer::data() const noexcept {
  return block_.get() != nullptr ? pointer_to(*block_.get(), 0) : nullptr;
}

NativeMemory Buffer::native_memory() const noexcept {
  return block_.get() != nullptr ? native_memory_of(*block_.get(), 0) : NativeMemory();
}

std::size_t Buffer::size() const noexcept {
  return block_.get() != nullptr ? block_.get()->bytes : 0;
}

Region::Region(const Buffer& buffer) : Region(buffer, 0, buffer.size()) {}

Region::Region(const Buffer& buffer, std::size_t offset, std::size_t bytes)
    : Region(Internals::block(buffer), buffer.device(), offset, bytes, DType::uint8,
             {static_cast<std::int64_t>(bytes)}) {
  if (offset > buffer.size() || bytes > buffer.size() - offset) {
    throw IndexError(concat("Region: ", bytes, " bytes at offset ", offset,
                            " are not within a buffer of ", buffer.size()));
  }
}

}  // namespace devhal
