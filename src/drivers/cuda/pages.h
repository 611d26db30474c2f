#pragma once

#include <map>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "core/memory_source.h"
#include "drivers/cuda/context.h"

namespace devhal::detail::cuda {

/// CUDA's virtual memory. It maps and unmaps only whole handles, so each page is one handle.
class Pages final : public VirtualMemory {
 public:
  explicit Pages(const Context& context);

  /// False if the device has no virtual memory. Nothing but `page_size` may then be called.
  bool supported() const { return supported_; }
  std::size_t page_size() const { return page_size_; }
  /// Lets a peer reach every page, now and later. False if CUDA refuses.
  bool share_with(cu::Device peer);

  std::uintptr_t reserve(std::size_t bytes) override;
  void unreserve(std::uintptr_t base, std::size_t bytes) noexcept override;
  bool map(std::uintptr_t address, std::size_t bytes) override;
  std::size_t move(std::uintptr_t from, std::uintptr_t to, std::size_t bytes) override;
  void unmap(std::uintptr_t address, std::size_t bytes) noexcept override;

 private:
  using Handles = std::vector<cu::MemoryHandle>;

  /// Maps the handles one after another, and grants access. False, with none mapped, if CUDA has
  /// no memory for it.
  bool attach(std::uintptr_t address, const Handles& handles);
  void detach(std::uintptr_t address, std::size_t pages) noexcept;
  void remember(std::uintptr_t address, const Handles& handles);
  Handles forget(std::uintptr_t address, std::size_t bytes);

  const Context& context_;
  cu::AllocationProperties properties_;
  bool supported_ = false;
  std::size_t page_size_ = MemorySource::Traits().page_size;

  /// Held exclusively only to add a peer, when no page may be half mapped.
  std::shared_mutex access_mutex_;
  std::vector<cu::AccessDescription> access_;
  std::mutex table_mutex_;
  std::map<std::uintptr_t, cu::MemoryHandle> table_;
};

}  // namespace devhal::detail::cuda
