#pragma once

#include <cstdint>
#include <span>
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

/// Layouts in a form that seldom needs the heap.
class PackedLayouts {
 public:
  PackedLayouts() noexcept {}  // NOLINT(modernize-use-equals-default): `{}` would zero the words.

  void add(DType dtype, std::span<const std::int64_t> shape) {
    words_.push_back(
        static_cast<std::int64_t>(shape.size() << 8 | static_cast<std::uint8_t>(dtype)));
    for (const std::int64_t extent : shape) words_.push_back(extent);
  }
  Layouts unpack() const;

 private:
  SmallVector<std::int64_t, 16> words_;  ///< For each layout, its rank and dtype, then its shape.
};

/// The inputs that are in memory, then the output, with the axes as the op has merged them.
Layouts layouts_of(const BuiltinOp& op);

}  // namespace devhal::detail
