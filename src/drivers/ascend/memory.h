#pragma once

#include "drivers/ascend/pages.h"

namespace devhal::detail::ascend {

class DeviceMemory final : public MemorySource {
 public:
  explicit DeviceMemory(const Context& context) : context_(context), pages_(context) {}

  /// Kernels may touch 32 bytes past a block's size, rounded up to 32. The pool does the rounding.
  Traits traits() const override {
    return {
        .page_size = pages_.page_size(), .padding = 32, .costly_pages = true, .knows_free = true};
  }
  MemoryInfo info() override;
  std::uintptr_t allocate(std::size_t bytes) override;
  void release(std::uintptr_t handle, std::size_t bytes) noexcept override;
  void call_on_device(const std::function<void()>& call) override {
    const Current acl(context_);
    call();
  }
  VirtualMemory* virtual_memory() override { return pages_.supported() ? &pages_ : nullptr; }

 private:
  const Context& context_;
  Pages pages_;
};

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

}  // namespace devhal::detail::ascend
