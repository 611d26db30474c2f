#pragma once

#include <array>
#include <memory>

#include "drivers/cuda/events.h"
#include "drivers/cuda/memory.h"

namespace devhal::detail::cuda {

/// Takes one stream's copies of pageable memory through two pinned buffers: the host fills or
/// empties one while the device copies the other. Left to itself, CUDA would block the caller
/// inside the driver, and might hold up other streams' copies.
class Staging {
 public:
  static constexpr std::size_t kBufferBytes = std::size_t{2} << 20;

  Staging(const Context& context, Events& events, PinnedMemory& pinned)
      : context_(context), events_(events), memory_(pinned, 2 * kBufferBytes) {}

  /// On return the source has been read. Blocks only while both buffers are in use.
  void upload(cu::Stream stream, cu::Pointer to, const std::byte* from, std::size_t bytes);
  /// On return the copy is complete.
  void download(cu::Stream stream, std::byte* to, cu::Pointer from, std::size_t bytes);

 private:
  std::byte* buffer(std::size_t index);
  void queue_copy(cu::Stream stream, std::size_t index, cu::Pointer to, cu::Pointer from,
                  std::size_t bytes);
  void await(std::size_t index);

  const Context& context_;
  Events& events_;
  Scratch memory_;
  std::array<std::shared_ptr<Marker>, 2> last_use_;
  bool untracked_ = false;   ///< A copy was queued, and the record of its use failed.
  std::size_t filling_ = 0;  ///< The buffer that uploads are appended to.
  std::size_t filled_ = 0;
};

}  // namespace devhal::detail::cuda
