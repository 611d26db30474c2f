#pragma once

#include <string>

#include "devhal/export.h"

// For the front ends that ship with the library; not a stable interface.

namespace devhal::detail {

/// The absolute form of a path where the library can be expected to write a timeline or a snapshot.
/// It changes nothing on the disk. Throws std::system_error if the path is not such a one.
DEVHAL_API std::string replaceable_file(const std::string& path);

}  // namespace devhal::detail
