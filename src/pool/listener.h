#pragma once

#include <functional>

#include "core/observer.h"

namespace devhal::detail {

using PoolListener = std::function<void(PoolChange, Address, std::size_t bytes)>;

inline void tell(const PoolListener& listener, PoolChange change, Address address = {},
                 std::size_t bytes = 0) {
  if (observed(Topic::pools) && listener) [[unlikely]]
    listener(change, address, bytes);
}

}  // namespace devhal::detail
