#pragma once

#include <cstdint>

#include "devhal/dtype.h"
#include "devhal/export.h"

// For the library and the front ends that ship with it. Not a stable interface.

namespace devhal::detail {

/// Converts `count` elements of host memory as `ops::cast` would, on the calling thread and on no
/// stream. Both dtypes have casts. The two arrays are aligned to their elements and do not overlap.
DEVHAL_API void cast_on_host(void* to, DType to_dtype, const void* from, DType from_dtype,
                             std::int64_t count);

}  // namespace devhal::detail
