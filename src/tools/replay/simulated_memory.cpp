#include "tools/replay/simulated_memory.h"

#include <atomic>

#include "pool/block.h"

namespace devhal::detail {
namespace {

class SimulatedMemory final : public MemorySource, private VirtualMemory {
 public:
  SimulatedMemory(Traits traits, std::size_t total, bool virtual_memory)
      : traits_(traits), total_(total), has_virtual_memory_(virtual_memory) {}

  Traits traits() const override { return traits_; }
  MemoryInfo info() override { return {total_ - used_, total_}; }
  VirtualMemory* virtual_memory() override { return has_virtual_memory_ ? this : nullptr; }

  std::uintptr_t allocate(std::size_t bytes) override { return map(0, bytes) ? reserve(bytes) : 0; }
  void release(std::uintptr_t, std::size_t bytes) noexcept override { used_ -= bytes; }

 private:
  std::uintptr_t reserve(std::size_t bytes) override {
    return next_address_.fetch_add(align_up(bytes, traits_.page_size));
  }
  void unreserve(std::uintptr_t, std::size_t) noexcept override {}
  bool map(std::uintptr_t, std::size_t bytes) override {
    for (std::size_t used = used_; bytes <= total_ - used;) {
      if (used_.compare_exchange_weak(used, used + bytes)) return true;
    }
    return false;
  }
  std::size_t move(std::uintptr_t, std::uintptr_t, std::size_t bytes) override { return bytes; }
  void unmap(std::uintptr_t, std::size_t bytes) noexcept override { used_ -= bytes; }

  const Traits traits_;
  const std::size_t total_;
  const bool has_virtual_memory_;
  std::atomic<std::size_t> used_{0};
  std::atomic<std::uintptr_t> next_address_{std::uintptr_t{1} << 40};
};

}  // namespace

std::unique_ptr<MemorySource> make_simulated_memory(MemorySource::Traits traits, std::size_t total,
                                                    bool virtual_memory) {
  return std::make_unique<SimulatedMemory>(traits, total, virtual_memory);
}

}  // namespace devhal::detail
