#include "runtime/mem_pool.h"

#include <utility>

#include "base/text.h"
#include "pool/sub_pool.h"
#include "runtime/plugin.h"
#include "runtime/selection.h"

namespace devhal {
namespace detail {
namespace {

PoolName name_for(std::string chosen) {
  static constinit std::atomic<std::uint64_t> unnamed{0};
  return std::make_shared<std::string>(chosen.empty() ? concat("pool ", ++unnamed)
                                                      : std::move(chosen));
}

/// One allocator cannot give both kinds of memory, and work on an accelerator makes host tensors
/// too.
bool allocator_serves(Device device) {
  return !device.is_host() || (device.type() == DeviceType::cpu && current_device().is_host());
}

}  // namespace

MemPoolState::MemPoolState(MemPoolOptions options)
    : budget(std::make_shared<Budget>(name_for(std::move(options.name)),
                                      options.limit.value_or(SIZE_MAX))),
      allocator(options.allocator) {
  ++live_mem_pools;
}

MemPoolState::~MemPoolState() {
  --live_mem_pools;
  for (const Part* part = parts; part != nullptr;) {
    close(&part->sub_pool);
    delete std::exchange(part, part->next);
  }
}

MemPoolState::Part& MemPoolState::part_on(DeviceState& device) {
  for (Part* first = parts;;) {
    for (Part* part = first; part != nullptr; part = part->next) {
      if (&part->device == &device) return *part;
    }
    std::unique_ptr<SubPool> sub_pool(new SubPool{device.pool().state(), budget,
                                                  allocator && allocator_serves(device.device())
                                                      ? make_plugin(*allocator, device)
                                                      : nullptr});
    std::unique_ptr<Part> added(new Part{device, *sub_pool, first});
    if (!parts.compare_exchange_strong(first, added.get())) continue;
    sub_pool.release();  // NOLINT(bugprone-unused-return-value): `close` deletes it.
    return *added.release();
  }
}

}  // namespace detail

MemPool::MemPool(MemPoolOptions options)
    : state_(std::make_shared<detail::MemPoolState>(std::move(options))) {}

const std::string& MemPool::name() const { return *state_->budget->name; }

MemoryStats MemPool::memory_stats() const {
  const detail::Budget& budget = *state_->budget;
  const std::size_t allocated = budget.allocated();
  const std::size_t peak = std::max(allocated, budget.peak());
  return {.allocated = allocated,
          .reserved = allocated,
          .peak_allocated = peak,
          .peak_reserved = peak,
          .limit = budget.limit};
}

void MemPool::reset_peaks() const { state_->budget->reset_peak(); }

bool MemPool::is_asleep() const { return state_->budget->asleep; }

}  // namespace devhal
