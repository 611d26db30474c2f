#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "devhal/device.h"
#include "devhal/export.h"

namespace devhal {

/// A device's pool at one moment, in bytes. `reserved` is `allocated + pending + idle`.
struct MemoryStats {
  std::size_t allocated = 0;       ///< Live blocks, each rounded up to 512.
  std::size_t pending = 0;         ///< Freed, but queued work still uses it.
  std::size_t idle = 0;            ///< Held by the pool and not in use.
  std::size_t reserved = 0;        ///< All that the pool holds from the driver.
  std::size_t peak_allocated = 0;  ///< The most that `allocated` has been since its reset.
  std::size_t peak_reserved = 0;   ///< The most that `reserved` has been since its reset.
  std::size_t limit = 0;           ///< The most that the pool will reserve.
  std::size_t page_size = 0;       ///< The unit in which the pool grows.
};

/// A contiguous stretch of memory that a pool holds from the driver.
struct MemorySegment {
  std::uintptr_t address = 0;  ///< Where it starts.
  std::size_t bytes = 0;       ///< Its length.
};

/// A device's memory as its driver sees it, in bytes.
struct MemoryInfo {
  std::size_t free = 0;   ///< What the driver could still hand out.
  std::size_t total = 0;  ///< All of the device's memory.
};

/// The statistics of a device's pool. They are all zero for a device that has not been opened.
DEVHAL_API MemoryStats memory_stats(Device device = current_device());
/// The stretches of memory that a device's pool holds.
DEVHAL_API std::vector<MemorySegment> memory_segments(Device device = current_device());
/// The statistics as a table.
DEVHAL_API std::string memory_summary(Device device = current_device());
/// A device's free and total memory, as its driver sees them. Opens the device.
DEVHAL_API MemoryInfo memory_info(Device device = current_device());

/// The blocks and segments of every open device, or of one, as JSON for `devhal view`. With the
/// setting `memory_history` it also has their call sites and the latest events. Opens nothing.
DEVHAL_API std::string memory_snapshot(std::optional<Device> device = {});
/// Writes `memory_snapshot` to a file. If it cannot, it throws ValueError and leaves an older file
/// as it was.
DEVHAL_API void save_memory_snapshot(const std::string& path, std::optional<Device> device = {});

/// Sets `MemoryStats::peak_allocated` to the bytes that are allocated at present.
DEVHAL_API void reset_peak_allocated(Device device = current_device());
/// Sets `MemoryStats::peak_reserved` to the bytes that are reserved at present.
DEVHAL_API void reset_peak_reserved(Device device = current_device());

/// Returns every idle page to the system, including those between live blocks.
///
/// It waits for built-in ops that still use freed memory, but never for a launched function, for
/// native work, or for ops that are queued behind either; synchronize first to release their memory
/// too. An accelerator's stream whose native handle has been taken may always hold native work.
DEVHAL_API void empty_cache(Device device = current_device());

}  // namespace devhal
