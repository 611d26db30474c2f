#include "devhal/buffer.h"

#include "base/text.h"
#include "runtime/blocks.h"
#include "runtime/native_memory.h"
#include "runtime/registry.h"
#include "runtime/selection.h"

namespace devhal {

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
