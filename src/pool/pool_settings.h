#pragma once

#include <cstddef>

#include "devhal/settings.h"

namespace devhal::detail {

/// The parameters of MXNet's pools, which only the kinds `naive` and `round` use.
struct MxnetRules {
  std::size_t page_size = 4096;
  std::size_t large_size = std::size_t{2} << 20;  ///< `naive` rounds to this beyond it.
  int linear_cutoff = 24;                         ///< `round` stops doubling at 2 to this power.
  int reserve_percent = 5;  ///< A miss that would leave less of the device free drops the cache.
};

struct PoolSettings {
  PoolKind kind = PoolKind::remap;
  std::size_t memory_limit = Settings::kDefaultLimit;
  std::size_t cache_limit = Settings::kDefaultLimit;
  MxnetRules mxnet = {};
};

}  // namespace devhal::detail
