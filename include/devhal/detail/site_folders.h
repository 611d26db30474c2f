#pragma once

#include <string>
#include <vector>

#include "devhal/export.h"

// For the front ends that ship with the library; not a stable interface.

namespace devhal::detail {

/// Names the folders from which the interpreter imports packages. Drivers look in them for their
/// vendors' wheels. Any thread may call.
DEVHAL_API void set_site_folders(std::vector<std::string> folders);

}  // namespace devhal::detail
