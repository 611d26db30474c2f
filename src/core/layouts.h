#pragma once

#include <cstdint>
#include <vector>

#include "core/builtin_op.h"

namespace devhal::detail {

/// How some work reads the bytes of one of its uses.
struct Layout {
  DType dtype;
  SmallVector<std::int64_t, 4> shape;
};

/// For the first uses of some work, in their order. None for work on plain bytes.
using Layouts = std::vector<Layout>;

/// The inputs that are in memory, then the output, with the axes as the op has merged them.
Layouts layouts_of(const BuiltinOp& op);

}  // namespace devhal::detail
