#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "devhal/export.h"

namespace devhal {

/// The state of the process's cache of prepared ops. The counts only grow.
///
/// The cache holds plans: the shapes and loops of broadcasts and, on Ascend and OpenCL, the sizes
/// of kernels' workspaces. It evicts the least recently used, which cannot harm queued work.
struct OpCacheInfo {
  std::size_t size = 0;         ///< The plans that the cache holds.
  std::size_t capacity = 0;     ///< The setting `max_opqueue_num`.
  std::uint64_t hits = 0;       ///< Lookups that found a plan.
  std::uint64_t misses = 0;     ///< Lookups that had to make one.
  std::uint64_t evictions = 0;  ///< Plans that were dropped to stay within the capacity.
};

/// The present state of the op cache.
DEVHAL_API OpCacheInfo op_cache_info();

/// The message of the latest error, of the process or of this thread as `err_msg_mode` says.
/// Reading it does not clear it.
///
/// Queued work that fails counts for the process as soon as the failure is known, and for a thread
/// when one of that thread's waits throws it.
DEVHAL_API std::optional<std::string> last_error();

}  // namespace devhal
