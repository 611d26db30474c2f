#pragma once

#include <functional>

#include "core/observer.h"

namespace devhal::detail {

using PoolListener = std::function<void(PoolChange, Address, std::size_t bytes, const PoolName&)>;

inline void tell(const PoolListener& listener, PoolChange change, Address address = {},
                 std::size_t bytes = 0, const PoolName& pool = {}) {
  if (observed(Topic::pools) && listener) [[unlikely]]
    listener(change, address, bytes, pool);
}

}  // namespace devhal::detail
