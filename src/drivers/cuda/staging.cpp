#include "drivers/cuda/staging.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace devhal::detail::cuda {

void Staging::upload(cu::Stream stream, cu::Pointer to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t kAlignment = 256;
  if (untracked_) last_use_.fill(events_.record(stream, false));
  untracked_ = false;
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t piece = std::min(bytes - done, kBufferBytes);
    if (filled_ + piece > kBufferBytes) {
      await(filling_ ^ 1);
      filling_ ^= 1;
      filled_ = 0;
    }
    std::byte* staged = buffer(filling_) + filled_;
    filled_ += (piece + kAlignment - 1) / kAlignment * kAlignment;
    std::memcpy(staged, from + done, piece);
    queue_copy(stream, filling_, to + done, address_of(staged).flat(), piece);
    done += piece;
  }
}

void Staging::download(cu::Stream stream, std::byte* to, cu::Pointer from, std::size_t bytes) {
  // Earlier uploads have left the buffers by the time that the stream comes to these copies.
  const std::size_t pieces = (bytes + kBufferBytes - 1) / kBufferBytes;
  const auto size = [&](std::size_t i) { return std::min(bytes - i * kBufferBytes, kBufferBytes); };
  const auto fetch = [&](std::size_t i) {
    queue_copy(stream, i % 2, address_of(buffer(i % 2)).flat(), from + i * kBufferBytes, size(i));
  };
  filled_ = kBufferBytes;  // Should this fail, the next upload waits for its buffer.
  fetch(0);
  for (std::size_t i = 0; i < pieces; ++i) {
    if (i + 1 < pieces) fetch(i + 1);
    await(i % 2);
    std::memcpy(to + i * kBufferBytes, buffer(i % 2), size(i));
  }
}

std::byte* Staging::buffer(std::size_t index) {
  const std::uintptr_t base = memory_.address();
  if (base == 0) {
    throw_out_of_memory(concat("a copy needs ", format_bytes(memory_.bytes()),
                               " of pinned host memory, and there is none; drop pinned tensors"));
  }
  return Address{base, index * kBufferBytes}.pointer();
}

void Staging::queue_copy(cu::Stream stream, std::size_t index, cu::Pointer to, cu::Pointer from,
                         std::size_t bytes) {
  const Current cuda(context_);
  cuda->cuMemcpyAsync(to, from, bytes, stream);
  try {
    last_use_[index] = events_.record(stream, false);
  } catch (...) {
    untracked_ = true;
    throw;
  }
}

void Staging::await(std::size_t index) {
  if (last_use_[index]) block_until_complete(*last_use_[index]);
  last_use_[index] = nullptr;
}

}  // namespace devhal::detail::cuda
