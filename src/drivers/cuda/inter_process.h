#pragma once

#include <map>
#include <mutex>

#include "core/memory_source.h"
#include "drivers/cuda/context.h"

namespace devhal::detail::cuda {

/// Memory that travels as a file descriptor. CUDA must be told of that when the memory is created,
/// so it is apart from the pool's pages. Unlike with `cuIpcGetMemHandle`, it outlives its maker.
class ShareableMemory final : public InterProcessMemory {
 public:
  explicit ShareableMemory(const Context& context) : context_(context) {}

  bool supported() const;

  std::uintptr_t allocate(std::size_t bytes) override;
  int make_descriptor(std::uintptr_t address) override;
  std::uintptr_t import(int descriptor, std::size_t bytes) override;
  void release(std::uintptr_t address, std::size_t bytes) noexcept override;

 private:
  /// Takes over the handle, and maps it at a new address. 0 if CUDA has no memory for that.
  std::uintptr_t attach(cu::MemoryHandle handle, std::size_t bytes);

  const Context& context_;
  std::mutex mutex_;
  std::map<std::uintptr_t, cu::MemoryHandle> handles_;
};

}  // namespace devhal::detail::cuda
