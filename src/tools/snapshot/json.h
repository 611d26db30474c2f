#pragma once

#include <string>
#include <utility>
#include <vector>

#include "devhal/device.h"
#include "tools/snapshot/contents.h"

namespace devhal::detail {

/// A snapshot in the format of docs/reference/formats.md. `error` is empty unless one caused it.
std::string snapshot_json(const std::vector<std::pair<Device, PoolContents>>& pools,
                          const std::string& error);

}  // namespace devhal::detail
