#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "devhal/export.h"

namespace devhal {

/// The state of the process's cache of prepared ops. The counts only grow.
struct OpCacheInfo {
  std::size_t size = 0;
  std::size_t capacity = 0;  ///< The setting `max_opqueue_num`.
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t evictions = 0;
};

DEVHAL_API OpCacheInfo op_cache_info();

/// The message of the latest error, of the process or of this thread as `err_msg_mode` says.
/// Reading it does not clear it.
DEVHAL_API std::optional<std::string> last_error();

}  // namespace devhal
