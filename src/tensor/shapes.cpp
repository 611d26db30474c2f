#include "tensor/shapes.h"

#include <algorithm>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

constexpr std::size_t kMostDimensions = 64;

/// An extent counted from the innermost axis. Missing axes have 1.
std::int64_t from_end(Extents shape, std::size_t i) {
  return i < shape.size() ? shape[shape.size() - 1 - i] : 1;
}

void plan_axes(Extents out, std::array<Extents, 2> inputs, SmallVector<Axis, 2>& axes) {
  std::array<std::int64_t, 2> unit = {1, 1};
  for (std::size_t i = 0; i < out.size(); ++i) {
    Axis axis{from_end(out, i), {}};
    if (axis.extent == 1) continue;
    bool continues = !axes.empty();
    for (std::size_t input = 0; input < 2; ++input) {
      const std::int64_t extent = from_end(inputs[input], i);
      axis.stride[input] = extent == 1 ? 0 : unit[input];
      unit[input] *= extent;
      continues = continues && axis.stride[input] == axes.back().stride[input] * axes.back().extent;
    }
    if (continues) {
      axes.back().extent *= axis.extent;
    } else {
      axes.push_back(axis);
    }
  }
  std::reverse(axes.begin(), axes.end());
}

// These are out of line, so that `checked_size` needs no stack frame.

[[noreturn, gnu::noinline]] void refuse_rank(const char* op, Extents shape) {
  throw ValueError(concat(op, ": ", shape.size(), " dimensions are more than ", kMostDimensions));
}

[[noreturn, gnu::noinline]] void refuse_negative(const char* op, Extents shape) {
  throw ValueError(concat(op, ": the shape ", format_shape(shape), " has a negative extent"));
}

[[noreturn, gnu::noinline]] void refuse_size(const char* op, Extents shape, DType dtype) {
  throw ValueError(concat(op, ": the shape ", format_shape(shape), " of ", name(dtype),
                          " is too large: its size in bytes overflows"));
}

}  // namespace

std::string format_shape(Extents shape) {
  std::string text = "(";
  for (const std::int64_t extent : shape) text += concat(text.size() > 1 ? ", " : "", extent);
  return text + (shape.size() == 1 ? ",)" : ")");
}

std::int64_t checked_size(const char* op, Extents shape, DType dtype) {
  if (shape.size() > kMostDimensions) {
    refuse_rank(op, shape);
  }
  // As in NumPy, the other extents must fit even beside a 0, so no product of them overflows.
  auto bytes = static_cast<std::int64_t>(itemsize(dtype));
  std::int64_t size = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) {
      refuse_negative(op, shape);
    }
    if (extent != 0 && __builtin_mul_overflow(bytes, extent, &bytes)) {
      refuse_size(op, shape, dtype);
    }
    size *= extent;
  }
  return size;
}

std::optional<Shape> broadcast(Extents a, Extents b) {
  Shape shape;
  for (std::size_t i = std::max(a.size(), b.size()); i-- > 0;) {
    const std::int64_t x = from_end(a, i);
    const std::int64_t y = from_end(b, i);
    if (x != y && x != 1 && y != 1) return std::nullopt;
    shape.push_back(x == 1 ? y : x);
  }
  return shape;
}

bool plan_broadcast(Extents a, Extents b, OpPlan& plan) {
  OpKey key(OpKey::Kind::broadcast);
  key.add(a);
  key.add(b);
  if (find_plan(key, plan)) return true;
  std::optional<Shape> shape = broadcast(a, b);
  if (!shape) return false;
  plan.shape = std::move(*shape);
  // A size that overflows is refused when the result is made, and its loops never run.
  std::int64_t size = 1;
  const auto overflows = [&](std::int64_t n) { return __builtin_mul_overflow(size, n, &size); };
  if (std::ranges::none_of(plan.shape, overflows) && size != 0)
    plan_axes(plan.shape, {a, b}, plan.axes);
  keep_plan(key, plan);
  return true;
}

}  // namespace devhal::detail
