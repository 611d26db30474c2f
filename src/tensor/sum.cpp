#include <array>
#include <bitset>

#include "base/text.h"
#include "runtime/ops.h"
#include "tensor/out.h"
#include "tensor/promotion.h"

namespace devhal {

using namespace detail;

namespace {

using AxisSet = std::bitset<64>;

AxisSet chosen_axes(const Shape& shape, const std::optional<Shape>& axes) {
  if (!axes) return AxisSet().set();
  const auto rank = static_cast<std::int64_t>(shape.size());
  AxisSet chosen;
  for (const std::int64_t axis : *axes) {
    if (axis < -rank || axis >= rank) {
      throw ValueError(concat("sum: the shape ", format_shape(shape), " has no axis ", axis));
    }
    const auto index = static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
    if (chosen[index]) throw ValueError(concat("sum: axis ", axis, " is named twice"));
    chosen.set(index);
  }
  return chosen;
}

/// Sums a tensor seen as (m, k, n) over k.
void sum_middle(StreamState& stream, const Tensor& out, const Tensor& x, std::int64_t k,
                std::int64_t n) {
  const std::array uses = {reading(x), writing(out)};
  BuiltinOp builtin;
  builtin.op = Op::sum;
  builtin.dtype = out.dtype();
  builtin.input_dtype = x.dtype();
  builtin.in[0] = uses[0].address();
  builtin.out = uses[1].address();
  builtin.m = out.size() / n;
  builtin.k = k;
  builtin.n = n;
  submit_op(stream, "sum", uses, builtin);
}

/// One pass for each run of neighbouring axes, innermost first.
void sum_runs(StreamState& stream, const Tensor& out, const Tensor& x, const AxisSet& chosen) {
  if (x.size() == 0) return assign("sum", stream, out, 0);
  const Shape& shape = x.shape();
  // Narrow floats keep their partial sums in float32, so that the result is rounded once.
  const DType wide = itemsize(out.dtype()) == 2 ? DType::float32 : out.dtype();
  Tensor partial = x;
  std::int64_t inner = 1;
  for (std::size_t axis = shape.size(); axis > 0;) {
    std::int64_t k = 1;
    for (; axis > 0 && (chosen[axis - 1] || shape[axis - 1] == 1); --axis) k *= shape[axis - 1];
    if (k > 1) {
      const std::int64_t left = partial.size() / k;
      if (left == out.size() && (partial.dtype() == x.dtype() || wide == out.dtype())) {
        return sum_middle(stream, out, partial, k, inner);
      }
      Tensor next = make_result("sum", {left}, wide, stream);
      sum_middle(stream, next, partial, k, inner);
      partial = std::move(next);
    }
    if (axis > 0) inner *= shape[--axis];
  }
  assign("sum", stream, out, partial.reshape(out.shape()));
}

Shape summed_shape(const Shape& whole, const AxisSet& chosen, bool keepdims) {
  Shape shape;
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    if (!chosen[axis] || keepdims) shape.push_back(chosen[axis] ? 1 : whole[axis]);
  }
  return shape;
}

DType summed_dtype(DType dtype) {
  require_arithmetic("sum", dtype);
  return is_floating(dtype) ? dtype : DType::int64;
}

}  // namespace

Tensor ops::sum(const Tensor& x, const std::optional<Shape>& axes, bool keepdims) {
  const AxisSet chosen = chosen_axes(x.shape(), axes);
  StreamState& stream = stream_for("sum", &x);
  Tensor out = make_result("sum", summed_shape(x.shape(), chosen, keepdims),
                           summed_dtype(x.dtype()), stream);
  sum_runs(stream, out, x, chosen);
  return out;
}

void ops::sum_out(const Tensor& out, const Tensor& x, const std::optional<Shape>& axes,
                  bool keepdims) {
  const AxisSet chosen = chosen_axes(x.shape(), axes);
  StreamState& stream = stream_for("sum", &x);
  const Destination to("sum", stream, out, summed_shape(x.shape(), chosen, keepdims),
                       summed_dtype(x.dtype()), overlap(out, x));
  sum_runs(stream, *to, x, chosen);
  to.finish();
}

}  // namespace devhal
