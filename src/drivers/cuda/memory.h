#pragma once

#include <mutex>
#include <set>

#include "core/memory_source.h"
#include "drivers/cuda/inter_process.h"
#include "drivers/cuda/pages.h"

namespace devhal::detail::cuda {

class DeviceMemory final : public MemorySource {
 public:
  explicit DeviceMemory(const Context& context) : context_(context), pages_(context) {}

  Traits traits() const override {
    // An integrated GPU can also have memory that the system would first have to reclaim.
    return {.page_size = pages_.page_size(),
            .costly_pages = true,
            .knows_free = !context_.properties().is_integrated};
  }
  MemoryInfo info() override;
  std::uintptr_t allocate(std::size_t bytes) override;
  void release(std::uintptr_t handle, std::size_t bytes) noexcept override;
  void call_on_device(const std::function<void()>& call) override {
    const CurrentBesideCapture cuda(context_);
    call();
  }
  VirtualMemory* virtual_memory() override { return pages_.supported() ? &pages_ : nullptr; }
  InterProcessMemory* inter_process() override {
    return shareable_.supported() ? &shareable_ : nullptr;
  }

  /// Lets another device reach this memory directly, where the hardware allows it. Without that,
  /// CUDA takes copies between the two through the host.
  void share_with(const Context& peer);

 private:
  const Context& context_;
  Pages pages_;
  ShareableMemory shareable_{context_};
  std::mutex peers_mutex_;
  std::set<int> peers_;
};

/// Page-locked host memory, which every device copies to and from without blocking.
class PinnedMemory final : public MemorySource {
 public:
  explicit PinnedMemory(const Context& context) : context_(context) {}

  Traits traits() const override { return {.host_visible = true}; }
  MemoryInfo info() override;
  std::uintptr_t allocate(std::size_t bytes) override;
  void release(std::uintptr_t handle, std::size_t bytes) noexcept override;

 private:
  const Context& context_;
};

/// Memory for the driver's own needs, allocated at its first use.
class Scratch {
 public:
  Scratch(MemorySource& source, std::size_t bytes) : source_(source), bytes_(bytes) {}
  ~Scratch() {
    if (address_ != 0) source_.release(address_, bytes_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::size_t bytes() const { return bytes_; }
  /// 0 while there is not enough memory.
  std::uintptr_t address() {
    return address_ != 0 ? address_ : address_ = source_.allocate(bytes_);
  }

 private:
  MemorySource& source_;
  std::size_t bytes_;
  std::uintptr_t address_ = 0;
};

}  // namespace devhal::detail::cuda
