#include "devhal/buffer.h"

#include "base/text.h"
#include "runtime/blocks.h"
#include "runtime/native_memory.h"
#include "runtime/registry.h"

namespace devhal {

using namespace detail;

namespace {

[[noreturn, gnu::noinline]] void refuse_region(std::size_t offset, std::size_t bytes,
                                               std::size_t size) {
  throw IndexError(
      concat("Region: ", bytes, " bytes at offset ", offset, " are not within a buffer of ", size));
}

}  // namespace

void detail::refuse_read_only(const char* op) {
  throw ValueError(concat(op, ": the tensor is read-only, as the array that it shares is; ",
                          "write to a copy of it"));
}

Buffer::Buffer(std::size_t bytes, Device device)
    : block_(allocate_raw(open_device(device), bytes)), device_(device) {}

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
    : block_(Internals::block(buffer)),
      device_(buffer.device()),
      offset_(offset),
      bytes_(bytes),
      dtype_(DType::uint8) {
  shape_.push_back(static_cast<std::int64_t>(bytes));
  const std::size_t size = buffer.size();
  if (offset > size || bytes > size - offset) refuse_region(offset, bytes, size);
}

}  // namespace devhal
