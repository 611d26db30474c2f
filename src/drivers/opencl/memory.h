#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "core/memory_source.h"
#include "drivers/opencl/context.h"

namespace devhal::detail::opencl {

inline cl::Memory buffer_of(Address address) {
  return reinterpret_cast<cl::Memory>(address.handle);
}

/// Each handle is a `cl_mem`.
class DeviceMemory final : public MemorySource {
 public:
  explicit DeviceMemory(const Context& context) : context_(context) {}

  Traits traits() const override {
    return {.opaque = true, .largest_block = context_.device().largest_buffer};
  }
  /// OpenCL does not tell what is free, so this counts all that we have not taken.
  MemoryInfo info() override;
  std::uintptr_t allocate(std::size_t bytes) override;
  void release(std::uintptr_t handle, std::size_t bytes) noexcept override;
  Address admit(Address foreign, std::size_t bytes) override;

  using SubBuffer = std::shared_ptr<cl::OpaqueMemory>;
  /// Some bytes of one of our buffers or of an import. Recent ones are used again, since making one
  /// can cost more than a launch.
  SubBuffer sub_buffer(cl::Memory buffer, cl::BufferRegion region);
  const Context& context() const { return context_; }

 private:
  const Context& context_;
  std::atomic<std::size_t> taken_{0};
  std::mutex mutex_;
  /// By origin and size, for each of our buffers. One that was kept of an import would keep that
  /// from being freed.
  std::map<cl::Memory, std::map<std::pair<std::size_t, std::size_t>, SubBuffer>> sub_buffers_;
};

/// Buffers in host memory that stay mapped, which drivers copy to and from without staging.
class PinnedMemory final : public MemorySource {
 public:
  explicit PinnedMemory(const Context& context) : context_(context) {}

  Traits traits() const override {
    return {.host_visible = true, .largest_block = context_.device().largest_buffer - kAlignment};
  }
  MemoryInfo info() override;
  std::uintptr_t allocate(std::size_t bytes) override;
  void release(std::uintptr_t handle, std::size_t bytes) noexcept override;

 private:
  static constexpr std::size_t kAlignment = 256;  ///< More than a mapping need have.

  struct Mapping {
    cl::Owned<cl::Memory> buffer;
    void* start;
  };

  const Context& context_;
  std::mutex mutex_;
  std::map<std::uintptr_t, Mapping> mappings_;
};

}  // namespace devhal::detail::opencl
