#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/builtin_op.h"

namespace devhal::detail::cpu {

/// Walks through nested axes, the last one fastest, and tracks where each input is.
class Odometer {
 public:
  Odometer(std::span<const Axis> axes, std::int64_t start) : axes_(axes) {
    for (std::size_t i = axes.size(); i-- > 0;) {
      index_[i] = 0;
      if (start == 0) continue;
      move(i, start % axes[i].extent);
      start /= axes[i].extent;
    }
  }

  /// In elements.
  std::int64_t offset(std::size_t input) const { return offset_[input]; }

  void advance() {
    for (std::size_t i = axes_.size(); i-- > 0;) {
      if (index_[i] + 1 < axes_[i].extent) return move(i, 1);
      move(i, -index_[i]);
    }
  }

 private:
  void move(std::size_t axis, std::int64_t steps) {
    index_[axis] += steps;
    offset_[0] += steps * axes_[axis].stride[0];
    offset_[1] += steps * axes_[axis].stride[1];
  }

  std::span<const Axis> axes_;
  std::array<std::int64_t, 2> offset_{};
  std::array<std::int64_t, BuiltinOp::kMostAxes> index_;
};

}  // namespace devhal::detail::cpu
