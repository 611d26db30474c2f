#include "tensor/mixed_matmul.h"

#include <algorithm>

namespace devhal::detail {
namespace {

constexpr const char* kOp = "matmul";
/// The most of a matrix that is converted at a time. It stays in a large GPU's cache.
constexpr std::size_t kStripBytes = std::size_t{16} << 20;

/// Casts the elements of `from` that `axes` walk, beginning with number `first`.
void gather(StreamState& stream, const Tensor& to, const Tensor& from, std::int64_t first,
            SmallVector<Axis, 2> axes) {
  const std::array uses = {reading(from), writing(to)};
  BuiltinOp cast;
  cast.dtype = to.dtype();
  cast.input_dtype = from.dtype();
  cast.in[0] = uses[0].address() + static_cast<std::size_t>(first) * itemsize(from.dtype());
  cast.out = uses[1].address();
  cast.axes = std::move(axes);
  submit_op(stream, kOp, uses, cast);
}

/// Converts input `side`, which is `large`, a strip of lines at a time: rows of a, or columns of b.
/// Only whole rows of a result are contiguous, so for b it computes the transposed result.
void multiply_by_strips(StreamState& stream, const BuiltinOp& product, int side,
                        const Tensor& large, const Tensor& other, const Tensor& out) {
  const bool is_b = side == 1;
  const std::int64_t lines = is_b ? product.n : product.m;
  const std::int64_t depth = product.k;
  BuiltinOp part = product;
  if (is_b) {
    part.n = product.m;
    part.transpose_a = !product.transpose_b;
    part.transpose_b = !product.transpose_a;
  }
  const bool turns = is_b && product.m > 1 && product.n > 1;
  const Tensor result = turns ? make_result(kOp, {lines, part.n}, product.dtype, stream)
                              : out.reshape({lines, part.n});
  const auto fitting = static_cast<std::int64_t>(kStripBytes / itemsize(product.dtype)) / depth;
  const std::int64_t most = std::max<std::int64_t>(fitting, 1);
  const Tensor room = make_result(kOp, {most * depth}, product.dtype, stream);
  for (std::int64_t first = 0; first < lines; first += part.m) {
    part.m = std::min(most, lines - first);
    const Tensor strip = room.slice(0, part.m * depth);
    if (part.transpose_a) {
      gather(stream, strip, large, first, {{depth, {lines, 0}}, {part.m, {1, 0}}});
    } else {
      gather(stream, strip, large, first * depth, {{part.m * depth, {1, 0}}});
    }
    submit_product(stream, part, strip, other, result.slice(first, first + part.m));
  }
  if (turns)
    gather(stream, out, result, 0, {{product.m, {1, 0}}, {lines, {product.m, 0}}, {1, {1, 0}}});
}

}  // namespace

void multiply_mixed(StreamState& stream, BuiltinOp& product, const Tensor& a, const Tensor& b,
                    const Tensor& out) {
  // The operand that is spared a whole conversion: the larger of those that need one.
  const int side =
      a.dtype() == product.dtype || (b.dtype() != product.dtype && b.size() >= a.size()) ? 1 : 0;
  const Tensor& large = side == 0 ? a : b;
  const AsType other(kOp, stream, side == 0 ? b : a, product.dtype);
  const auto submit = [&](const Tensor& own) {
    submit_product(stream, product, side == 0 ? own : *other, side == 0 ? *other : own, out);
  };
  const bool is_half = large.dtype() == DType::float16 || large.dtype() == DType::bfloat16;
  if (is_half && product.dtype == DType::float32 && stream.device().backend().mixes_halves()) {
    product.half_input = static_cast<std::int8_t>(side);
    product.input_dtype = large.dtype();
    return submit(large);
  }
  if (product.axes.empty() &&
      static_cast<std::size_t>(large.size()) * itemsize(product.dtype) > kStripBytes) {
    return multiply_by_strips(stream, product, side, large, *other, out);
  }
  submit(converted(kOp, stream, large, product.dtype));
}

}  // namespace devhal::detail
