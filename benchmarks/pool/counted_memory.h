#pragma once

#include <memory>

#include "tools/replay/simulated_memory.h"

namespace devhal::bench {

/// Simulated memory that counts the calls that would enter the kernel or the driver.
class CountedMemory final : public detail::MemorySource, private detail::VirtualMemory {
 public:
  explicit CountedMemory(Traits traits = {})
      : inner_(detail::make_simulated_memory(traits, std::size_t{1} << 44, true)) {}

  Traits traits() const override { return inner_->traits(); }
  MemoryInfo info() override { return counted().info(); }
  std::uintptr_t allocate(std::size_t bytes) override { return counted().allocate(bytes); }
  void release(std::uintptr_t at, std::size_t n) noexcept override { counted().release(at, n); }
  VirtualMemory* virtual_memory() override { return this; }

  std::size_t calls = 0;
  /// CUDA takes two more calls for each page that is mapped, moved or unmapped.
  std::size_t cuda_calls = 0;
  std::size_t moved = 0;

 private:
  MemorySource& counted(std::size_t paged_bytes = 0) {
    ++calls;
    cuda_calls += 1 + 2 * paged_bytes / traits().page_size;
    return *inner_;
  }
  VirtualMemory& pages(std::size_t bytes = 0) { return *counted(bytes).virtual_memory(); }

  std::uintptr_t reserve(std::size_t n) override { return pages().reserve(n); }
  void unreserve(std::uintptr_t at, std::size_t n) noexcept override { pages().unreserve(at, n); }
  bool map(std::uintptr_t at, std::size_t n) override { return pages(n).map(at, n); }
  void unmap(std::uintptr_t at, std::size_t n) noexcept override { pages(n).unmap(at, n); }
  std::size_t move(std::uintptr_t from, std::uintptr_t to, std::size_t n) override {
    moved += n;
    return pages(n).move(from, to, n);
  }

  std::unique_ptr<MemorySource> inner_;
};

}  // namespace devhal::bench
