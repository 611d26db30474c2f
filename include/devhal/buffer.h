#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "devhal/detail/small_vector.h"
#include "devhal/device.h"
#include "devhal/dtype.h"
#include "devhal/export.h"

namespace devhal {

namespace detail {

struct Allocation;
struct Internals;

/// A counted reference to a block of a pool, or to nothing.
class DEVHAL_API BlockRef {
 public:
  BlockRef() = default;
  /// Takes over one reference.
  explicit BlockRef(Allocation* block) noexcept : block_(block) {}
  BlockRef(const BlockRef& other) noexcept;
  BlockRef(BlockRef&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  BlockRef& operator=(BlockRef other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~BlockRef() {
    if (block_ != nullptr) release(block_);
  }

  Allocation* get() const noexcept { return block_; }

 private:
  static void release(Allocation* block) noexcept;

  Allocation* block_ = nullptr;
};

}  // namespace detail

/// Memory as a vendor's API takes it. On OpenCL the handle is a `cl_mem`, which may hold other data
/// too. Elsewhere it is the address, and the offset is 0.
struct NativeMemory {
  /// The address, or on OpenCL the `cl_mem`.
  std::uintptr_t handle = 0;
  std::size_t offset = 0;  ///< From the start of the `cl_mem`, in bytes.

  friend bool operator==(const NativeMemory&, const NativeMemory&) = default;
};

/// Raw memory from a device's pool. Copies share it, and the last one frees it without waiting.
///
/// No queued work uses a new buffer. Its free counts as a use on the stream that was current when
/// it was made and on the freeing thread's current stream. That covers the owner's work on a stream
/// from `Stream::from_native`, even one that has been destroyed since. Declare uses on any other
/// stream to `Stream::launch` or `StreamAccess`, as the whole buffer or a `Region` of it.
class DEVHAL_API Buffer {
 public:
  /// A buffer of size 0.
  Buffer() = default;
  /// Allocates `bytes`, whose values are not set. Throws OutOfMemoryError.
  explicit Buffer(std::size_t bytes, Device device = current_device());

  /// An address on the buffer's device; null if the size is 0, or its memory has no addresses.
  void* data() const noexcept;
  /// The memory as the vendor's API takes it; zeros if the size is 0.
  NativeMemory native_memory() const noexcept;
  /// The size in bytes.
  std::size_t size() const noexcept;
  /// Where the memory is.
  Device device() const noexcept { return device_; }

 private:
  friend struct detail::Internals;

  detail::BlockRef block_;
  Device device_;
};

/// The bytes of a buffer or a tensor that some work reads or writes.
class DEVHAL_API Region {
 public:
  /// All of a buffer.
  Region(const Buffer& buffer);
  /// A part of a buffer. Throws IndexError if the bytes are not all in the buffer.
  Region(const Buffer& buffer, std::size_t offset, std::size_t bytes);

 private:
  friend struct detail::Internals;
  friend class Tensor;

  Region(detail::BlockRef block, Device device, std::size_t offset, std::size_t bytes, DType dtype,
         bool read_only, detail::SmallVector<std::int64_t, 4> shape)
      : block_(std::move(block)),
        device_(device),
        offset_(offset),
        bytes_(bytes),
        dtype_(dtype),
        read_only_(read_only),
        shape_(std::move(shape)) {}

  detail::BlockRef block_;
  Device device_;
  std::size_t offset_;
  std::size_t bytes_;
  DType dtype_;
  bool read_only_ = false;
  detail::SmallVector<std::int64_t, 4> shape_;
};

}  // namespace devhal
