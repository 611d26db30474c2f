#pragma once

#include "devhal/device.h"
#include "pool/pool_settings.h"

namespace devhal::detail {

/// The default settings of a pool, as MXNet's variables change them. Throws ValueError.
PoolSettings mxnet_pool_settings(DeviceType type);

}  // namespace devhal::detail
