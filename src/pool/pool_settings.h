#pragma once

#include <cstddef>
#include <optional>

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
  // See `Settings` for these four.
  std::optional<double> memory_share = {};
  std::optional<double> cache_share = {};
  std::size_t init_size = 0;
  std::size_t increase_size = 0;

  bool grows_in_steps() const { return (init_size | increase_size) != 0; }

  /// These settings with each share turned into bytes, for a device with `total` of them.
  PoolSettings in_bytes(std::size_t total) const {
    const auto bytes = [total](std::optional<double> share, std::size_t otherwise) {
      return share ? static_cast<std::size_t>(*share * static_cast<double>(total)) : otherwise;
    };
    PoolSettings result = *this;
    result.memory_limit = bytes(memory_share, memory_limit);
    result.cache_limit = bytes(cache_share, cache_limit);
    result.memory_share = result.cache_share = std::nullopt;
    return result;
  }
};

}  // namespace devhal::detail
