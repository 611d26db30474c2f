#pragma once

#include <vector>

#include "core/layouts.h"
#include "core/use.h"
#include "devhal/buffer.h"
#include "devhal/stream.h"
#include "stream/device_state.h"

namespace devhal::detail {

/// The way from public handles to what they stand for.
struct Internals {
  static StreamState& state(const Stream& stream) { return stream.handle_->state; }
  static Stream stream(std::shared_ptr<StreamHandle> handle) { return Stream(std::move(handle)); }
  static const BlockRef& block(const Buffer& buffer) { return buffer.block_; }
  static Buffer buffer(BlockRef block) {
    Buffer buffer;
    buffer.device_ = block.get()->device->device();
    buffer.block_ = std::move(block);
    return buffer;
  }
  static Device device(const Region& region) { return region.device_; }

  static void append(UseList& uses, const std::vector<Region>& regions, Access access) {
    for (const Region& region : regions) {
      if (region.bytes_ == 0) continue;
      uses.push_back(make_use(region.block_.get(), region.offset_, region.bytes_, access));
    }
  }
  static void append(Layouts& layouts, const std::vector<Region>& regions) {
    for (const Region& region : regions) {
      if (region.bytes_ != 0) layouts.push_back({region.dtype_, region.shape_});
    }
  }
};

/// Makes the free of a new block of raw memory count as a use on a stream.
void set_raw_stream(Allocation& block, const Stream& stream);
/// Notes that freed raw memory may be in use by work that did not declare it, on that stream and on
/// the freeing thread's `current` one.
void fence_raw_uses(Allocation& block, StreamState& current);

/// A block of `bytes` (not 0) from a device's pool, for first use on `stream`.
BlockRef allocate(DeviceState& device, std::size_t bytes, StreamState& stream, Readiness readiness);

}  // namespace devhal::detail
