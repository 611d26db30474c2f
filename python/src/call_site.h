#pragma once

#include <cstdint>

namespace devhal::python {

/// The innermost running line that is the user's own, as a site of the runtime. Needs the GIL.
std::uint32_t running_line();

}  // namespace devhal::python
