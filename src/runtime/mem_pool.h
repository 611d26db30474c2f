#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "devhal/mem_pool.h"
#include "pool/records.h"
#include "runtime/selection.h"
#include "stream/device_state.h"

namespace devhal::detail {

class SavedContents;

/// What the copies of a `MemPool` share.
struct MemPoolState {
  /// What it has on one device.
  struct Part {
    DeviceState& device;
    SubPool& sub_pool;
    Part* next;
    /// It has held buffers or pointers, which work may use without a word to any history.
    std::atomic<bool> has_unseen_uses{false};
    std::shared_ptr<SavedContents> saved = {};  ///< While it sleeps, if they are kept.
  };

  explicit MemPoolState(MemPoolOptions options);
  ~MemPoolState();
  MemPoolState(const MemPoolState&) = delete;
  MemPoolState& operator=(const MemPoolState&) = delete;

  static const std::shared_ptr<MemPoolState>& of(const MemPool& pool) { return pool.state_; }
  /// Made at the first call.
  Part& part_on(DeviceState& device);

  const std::shared_ptr<Budget> budget;
  const std::optional<PluggableAllocator> allocator;
  std::atomic<Part*> parts{nullptr};   ///< The list only grows.
  std::atomic<std::uint64_t> turn{0};  ///< Names the thread that is in `sleep` or `wake`.
};

inline std::shared_ptr<MemPoolState> chosen_mem_pool(bool foreign) noexcept {
  const MemPool* const pool = selected_mem_pool(foreign);
  return pool != nullptr ? MemPoolState::of(*pool) : nullptr;
}

}  // namespace devhal::detail
