#include <array>

#include "base/text.h"
#include "runtime/ops.h"
#include "runtime/settings.h"
#include "tensor/internals.h"
#include "tensor/promotion.h"

namespace devhal {

using namespace detail;

namespace {

/// An operand as a stack of matrices. A vector has no outer axis.
struct Stack {
  Stack(const Shape& shape, bool inner_is_last) : is_vector(shape.size() == 1) {
    const std::size_t rank = shape.size();
    if (is_vector) {
      inner = shape[0];
      return;
    }
    inner = shape[rank - (inner_is_last ? 1 : 2)];
    outer = shape[rank - (inner_is_last ? 2 : 1)];
    batch = Extents(shape).first(rank - 2);
  }

  bool is_vector;
  std::int64_t inner = 1;  ///< The extent that is summed over.
  std::int64_t outer = 1;
  Extents batch;
};

[[noreturn]] void refuse(const Tensor& a, const Tensor& b, const std::string& reason) {
  throw ValueError(concat("matmul: shapes ", format_shape(a.shape()), " and ",
                          format_shape(b.shape()), " do not fit: ", reason));
}

}  // namespace

Tensor ops::matmul(const Tensor& a, const Tensor& b, bool transpose_a, bool transpose_b) {
  if (a.shape().empty() || b.shape().empty()) refuse(a, b, "a scalar is not a matrix");
  const Stack left(a.shape(), !transpose_a);
  const Stack right(b.shape(), transpose_b);
  if (left.inner != right.inner) refuse(a, b, concat(left.inner, " != ", right.inner));
  OpPlan batch;
  if (!(left.batch.empty() && right.batch.empty()) &&
      !plan_broadcast(left.batch, right.batch, batch)) {
    refuse(a, b, "their batch axes do not broadcast");
  }

  Shape shape = std::move(batch.shape);
  if (!left.is_vector) shape.push_back(left.outer);
  if (!right.is_vector) shape.push_back(right.outer);
  StreamState& stream = stream_for("matmul", &a, &b);
  const DType dtype = promote(a.dtype(), b.dtype());
  Tensor out = make_result("matmul", std::move(shape), dtype, stream);
  if (out.size() == 0 || left.inner == 0) {
    assign("matmul", stream, out, 0);
    return out;
  }

  const AsType x("matmul", stream, a, dtype);
  const AsType y("matmul", stream, b, dtype);
  const std::array uses = {reading(*x), reading(*y), writing(out)};
  BuiltinOp builtin;
  builtin.op = Op::matmul;
  builtin.dtype = builtin.input_dtype = dtype;
  builtin.transpose_a = transpose_a && !left.is_vector;
  builtin.transpose_b = transpose_b && !right.is_vector;
  builtin.may_round_inputs = dtype == DType::float32 && allows_rounded_inputs(out.device());
  builtin.in = {uses[0].address(), uses[1].address()};
  builtin.out = uses[2].address();
  builtin.m = left.outer;
  builtin.k = left.inner;
  builtin.n = right.outer;
  builtin.axes = std::move(batch.axes);
  for (Axis& axis : builtin.axes) {
    axis.stride[0] *= builtin.m * builtin.k;
    axis.stride[1] *= builtin.k * builtin.n;
  }
  // A stack of matrices times one matrix is a single taller product.
  if (!builtin.axes.empty() && builtin.axes.back().stride[1] == 0 && !builtin.transpose_a) {
    builtin.m *= builtin.axes.back().extent;
    builtin.axes.pop_back();
  }
  submit_op(stream, "matmul", uses, builtin);
  return out;
}

}  // namespace devhal
