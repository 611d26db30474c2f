#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "core/builtin_op.h"
#include "devhal/tensor.h"
#include "runtime/op_cache.h"

namespace devhal::detail {

using Extents = std::span<const std::int64_t>;

/// "(2, 3)"
std::string format_shape(Extents shape);

/// The number of elements. Throws ValueError for a negative extent, too many axes, or a size in
/// bytes that overflows.
std::int64_t checked_size(const char* op, Extents shape, DType dtype);

/// NumPy's broadcast of two shapes, if they have one.
std::optional<Shape> broadcast(Extents a, Extents b);

/// The `shape` of that broadcast, and the `axes` of the loops over it that read two contiguous
/// inputs, without those of extent 1. They come from the op cache. False if there is no broadcast.
bool plan_broadcast(Extents a, Extents b, OpPlan& plan);

}  // namespace devhal::detail
