#pragma once

#include <vector>

#include "core/layouts.h"
#include "core/use.h"
#include "devhal/buffer.h"
#include "devhal/stream.h"
#include "runtime/stream_table.h"

namespace devhal::detail {

/// Throws ValueError for a write to a read-only tensor. `op` names the call or its argument.
[[noreturn]] void refuse_read_only(const char* op);

/// The way from public handles to what they stand for.
struct Internals {
  static StreamState& state(const Stream& stream) { return StreamHandle::of(stream).state; }
  static const BlockRef& block(const Buffer& buffer) { return buffer.block_; }
  static BlockRef take_block(Buffer& buffer) { return std::move(buffer.block_); }
  static Buffer buffer(BlockRef block) {
    Buffer buffer;
    buffer.device_ = device_of(*block.get()).device();
    buffer.block_ = std::move(block);
    return buffer;
  }
  static Allocation* block(const Region& region) { return region.block_.get(); }
  static Device device(const Region& region) { return region.device_; }

  /// Whether a region needs no layout.
  static bool is_plain_bytes(const Region& region) {
    return region.dtype_ == DType::uint8 && region.shape_.size() == 1;
  }

  static void append(UseList& uses, const std::vector<Region>& regions, Access access) {
    for (const Region& region : regions) {
      if (access == Access::write && region.read_only_) refuse_read_only("writes");
      if (region.bytes_ == 0) continue;
      new (uses.append()) Use(make_use(region.block_.get(), region.offset_, region.bytes_, access));
    }
  }
  static void append(PackedLayouts& layouts, const std::vector<Region>& regions) {
    for (const Region& region : regions) {
      if (region.bytes_ != 0) layouts.add(region.dtype_, region.shape_);
    }
  }
};

}  // namespace devhal::detail
