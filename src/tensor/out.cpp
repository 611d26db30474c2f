#include "tensor/out.h"

#include "base/text.h"
#include "tensor/promotion.h"

namespace devhal::detail {
namespace {

[[noreturn, gnu::noinline]] void refuse_device(const char* op, const Tensor& out, Device device) {
  throw ValueError(concat(op, ": out is on ", out.device().str(), ", but the operands are on ",
                          device.str(), "; copy the result with copy_()"));
}

[[noreturn, gnu::noinline]] void refuse_shape(const char* op, const Tensor& out,
                                              const Shape& shape) {
  throw ValueError(concat(op, ": a result of shape ", format_shape(shape),
                          " cannot be stored in place in the shape ", format_shape(out.shape())));
}

}  // namespace

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const Use first = reading(a), second = reading(b);
  return first.block == second.block && first.range.overlaps(second.range);
}

void require_out(const char* op, const Tensor& out, const Shape& shape, StreamState& stream) {
  require_writable(op, out);
  if (&TensorInternals::device(out).compute() != &stream.device())
    refuse_device(op, out, stream.device().device());
  if (shape != out.shape()) refuse_shape(op, out, shape);
}

void Destination::make_temporary(DType dtype) {
  require_arithmetic(op_, out_.dtype());
  if (!can_store(dtype, out_.dtype())) {
    throw TypeError(concat(op_, ": a result of ", name(dtype), " cannot be stored in place in ",
                           name(out_.dtype()), "; use the form that makes a new tensor"));
  }
  temporary_ = make_result(op_, out_.shape(), dtype, stream_);
}

}  // namespace devhal::detail
