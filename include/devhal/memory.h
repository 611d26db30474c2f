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
  std::size_t allocated = 0;  ///< Live blocks, each rounded up to 512.
  std::size_t pending = 0;    ///< Freed, but queued work still uses it.
  std::size_t idle = 0;       ///< Held by the pool and not in use.
  std::size_t reserved = 0;   ///< All that the pool holds from the driver.
  std::size_t peak_allocated = 0;
  std::size_t peak_reserved = 0;
  std::size_t limit = 0;      ///< The most that the pool will reserve.
  std::size_t page_size = 0;  ///< The unit in which the pool grows.
};

/// A contiguous stretch of memory that a pool holds from the driver.
struct MemorySegment {
  std::uintptr_t address = 0;
  std::size_t bytes = 0;
};

/// A device's memory as its driver sees it, in bytes.
struct MemoryInfo {
  std::size_t free = 0;
  std::size_t total = 0;
};

/// All zero for a device that has not been opened.
DEVHAL_API MemoryStats memory_stats(Device device = current_device());
DEVHAL_API std::vector<MemorySegment> memory_segments(Device device = current_device());
/// The statistics as a table.
DEVHAL_API std::string memory_summary(Device device = current_device());
/// Opens the device.
DEVHAL_API MemoryInfo memory_info(Device device = current_device());

/// The blocks and segments of every open device, or of one, as JSON for `devhal view`. With the
/// setting `memory_history` it also has their call sites and the latest events. Opens nothing.
DEVHAL_API std::string memory_snapshot(std::optional<Device> device = {});
/// Writes that to a file. Throws ValueError, and leaves an older file as it was, if it cannot.
DEVHAL_API void save_memory_snapshot(const std::string& path, std::optional<Device> device = {});

/// Each sets a peak to the current value.
DEVHAL_API void reset_peak_allocated(Device device = current_device());
DEVHAL_API void reset_peak_reserved(Device device = current_device());

/// Returns freed memory to the system. It waits for built-in ops that still use some, but never for
/// a launched function, for native work, or for ops that are queued behind either.
DEVHAL_API void empty_cache(Device device = current_device());

}  // namespace devhal
