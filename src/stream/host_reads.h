#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "core/memory_source.h"
#include "core/point.h"

namespace devhal::detail {

/// Pinned buffers for an accelerator's small reads. A copy into one is queued right behind the work
/// that it reads, so the host waits once. They are never freed. Any thread may call.
class ReadBuffers {
 public:
  static constexpr std::size_t kBytes = std::size_t{64} << 10;

  /// The handle of a buffer that no work uses, or 0 if there is no memory for one.
  std::uintptr_t take(MemorySource& pinned);
  /// Takes back a buffer that the work up to `last_use` may still write.
  void give(std::uintptr_t handle, Point last_use);

 private:
  struct Spare {
    std::uintptr_t handle;
    Point last_use;
  };

  std::mutex mutex_;
  std::vector<Spare> spares_;
};

}  // namespace devhal::detail
