#pragma once

#include <map>
#include <mutex>

#include "core/memory_source.h"
#include "drivers/ascend/context.h"

namespace devhal::detail::ascend {

/// ACL's virtual memory. It maps and unmaps only whole handles, so each page is one handle.
class Pages final : public VirtualMemory {
 public:
  explicit Pages(const Context& context);

  /// False if the chip or its driver has none. Nothing but `page_size` may then be called.
  bool supported() const { return supported_; }
  std::size_t page_size() const { return page_size_; }

  std::uintptr_t reserve(std::size_t bytes) override;
  void unreserve(std::uintptr_t base, std::size_t bytes) noexcept override;
  bool map(std::uintptr_t address, std::size_t bytes) override;
  std::size_t move(std::uintptr_t from, std::uintptr_t to, std::size_t bytes) override;
  void unmap(std::uintptr_t address, std::size_t bytes) noexcept override;

 private:
  void probe();
  // These three give false for a lack of memory, and throw on any other failure.
  bool map_new_page(std::uintptr_t address);
  bool move_page(std::uintptr_t from, std::uintptr_t to);
  bool attach(std::uintptr_t address, acl::PhysicalHandle handle);
  acl::PhysicalHandle detach(std::uintptr_t address);

  const Context& context_;
  acl::PhysicalProperties properties_;
  bool supported_ = false;
  std::size_t page_size_ = MemorySource::Traits().page_size;
  std::mutex mutex_;
  std::map<std::uintptr_t, acl::PhysicalHandle> handles_;
};

}  // namespace devhal::detail::ascend
