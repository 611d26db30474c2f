#include "tensor/out.h"

#include <algorithm>

#include "base/text.h"
#include "tensor/promotion.h"

namespace devhal::detail {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const Use first = reading(a), second = reading(b);
  return first.block == second.block && first.range.overlaps(second.range);
}

}  // namespace

void require_out(const char* op, const Tensor& out, const Shape& shape, StreamState& stream) {
  require_writable(op, out);
  if (&TensorInternals::device(out).compute() != &stream.device()) {
    throw ValueError(concat(op, ": out is on ", out.device().str(), ", but the operands are on ",
                            stream.device().device().str(), "; copy the result with copy_()"));
  }
  if (shape != out.shape()) {
    throw ValueError(concat(op, ": a result of shape ", format_shape(shape),
                            " cannot be stored in place in the shape ", format_shape(out.shape())));
  }
}

Destination::Destination(const char* op, StreamState& stream, const Tensor& out, const Shape& shape,
                         DType dtype, std::initializer_list<const Tensor*> apart)
    : op_(op), stream_(stream), out_(out) {
  require_out(op, out, shape, stream);
  if (dtype != out.dtype()) {
    require_arithmetic(op, out.dtype());
    if (!can_store(dtype, out.dtype())) {
      throw TypeError(concat(op, ": a result of ", name(dtype), " cannot be stored in place in ",
                             name(out.dtype()), "; use the form that makes a new tensor"));
    }
  } else if (std::ranges::none_of(apart, [&](const Tensor* x) { return overlap(out, *x); })) {
    return;
  }
  temporary_ = make_result(op, shape, dtype, stream);
}

}  // namespace devhal::detail
