#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "core/kernel.h"
#include "devhal/tensor.h"

namespace devhal::detail {

using Extents = std::span<const std::int64_t>;

/// "(2, 3)"
std::string format_shape(Extents shape);

/// The number of elements. Throws ValueError for a negative extent, too many axes, or a size in
/// bytes that overflows.
std::int64_t checked_size(const char* op, Extents shape, DType dtype);

/// NumPy's broadcast of two shapes, if they have one.
std::optional<Shape> broadcast(Extents a, Extents b);

/// The loops over `out` (not empty) that read two contiguous inputs which broadcast to it. One
/// step of each input is `unit` elements. Axes of extent 1 are left out.
void plan_axes(Extents out, std::array<Extents, 2> inputs, std::array<std::int64_t, 2> unit,
               SmallVector<Axis, 2>& axes);

}  // namespace devhal::detail
