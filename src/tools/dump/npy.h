#pragma once

#include <string>
#include <string_view>

#include "core/layouts.h"

namespace devhal::detail {

/// Writes C-contiguous elements as a new NumPy file, with bfloat16 widened to float32 and the
/// float8 dtypes as their bits. Throws std::system_error.
void write_npy(const std::string& path, const Layout& layout, std::string_view elements);

/// "2, 3"
std::string list_extents(const Layout& layout);

}  // namespace devhal::detail
