#include "base/text.h"
#include "runtime/settings.h"
#include "tensor/mixed_matmul.h"
#include "tensor/out.h"
#include "tensor/promotion.h"

namespace devhal {

using namespace detail;

namespace {

/// An operand as a stack of matrices. A vector has no outer axis.
struct Stack {
  Stack(const Shape& shape, bool inner_is_last) : is_vector(shape.size() == 1) {
    const std::size_t rank = shape.size();
    if (rank == 0) return;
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

/// A product whose operands have been checked.
struct Product {
  Product(const Tensor& first, const Tensor& second, bool transpose_first, bool transpose_second);
  /// Queues it, once. `out` has the result's shape and dtype, and overlaps neither operand.
  void run(StreamState& stream, const Tensor& out);
  /// All of the op but its addresses. It takes the plan's axes.
  BuiltinOp describe(Device device);

  const Tensor& a;
  const Tensor& b;
  bool transpose_a;
  bool transpose_b;
  Stack left;
  Stack right;
  DType dtype;
  OpPlan plan;  ///< The result's shape, and the loops over its batch axes.
};

inline Product::Product(const Tensor& first, const Tensor& second, bool transpose_first,
                        bool transpose_second)
    : a(first),
      b(second),
      transpose_a(transpose_first),
      transpose_b(transpose_second),
      left(a.shape(), !transpose_a),
      right(b.shape(), transpose_b),
      dtype(promote(a.dtype(), b.dtype())) {
  if (a.shape().empty() || b.shape().empty()) refuse(a, b, "a scalar is not a matrix");
  if (left.inner != right.inner) refuse(a, b, concat(left.inner, " != ", right.inner));
  if (!(left.batch.empty() && right.batch.empty()) &&
      !plan_broadcast(left.batch, right.batch, plan)) {
    refuse(a, b, "their batch axes do not broadcast");
  }
  require_arithmetic("matmul", dtype);
  if (!left.is_vector) plan.shape.push_back(left.outer);
  if (!right.is_vector) plan.shape.push_back(right.outer);
}

BuiltinOp Product::describe(Device device) {
  BuiltinOp builtin;
  builtin.op = Op::matmul;
  builtin.dtype = builtin.input_dtype = dtype;
  builtin.transpose_a = transpose_a && !left.is_vector;
  builtin.transpose_b = transpose_b && !right.is_vector;
  builtin.may_round_inputs = dtype == DType::float32 && allows_rounded_inputs(device);
  builtin.m = left.outer;
  builtin.k = left.inner;
  builtin.n = right.outer;
  builtin.axes = std::move(plan.axes);
  for (Axis& axis : builtin.axes) {
    axis.stride[0] *= builtin.m * builtin.k;
    axis.stride[1] *= builtin.k * builtin.n;
  }
  // A stack of matrices times one matrix is a single taller product.
  if (!builtin.axes.empty() && builtin.axes.back().stride[1] == 0 && !builtin.transpose_a) {
    builtin.m *= builtin.axes.back().extent;
    builtin.axes.pop_back();
  }
  return builtin;
}

void Product::run(StreamState& stream, const Tensor& out) {
  if (out.size() == 0 || left.inner == 0) return assign("matmul", stream, out, 0);
  BuiltinOp builtin = describe(out.device());
  a.dtype() == b.dtype() ? submit_product(stream, builtin, a, b, out)
                         : multiply_mixed(stream, builtin, a, b, out);
}

}  // namespace

Tensor ops::matmul(const Tensor& a, const Tensor& b, bool transpose_a, bool transpose_b) {
  Product product(a, b, transpose_a, transpose_b);
  StreamState& stream = stream_for("matmul", &a, &b);
  Tensor out = make_result("matmul", std::move(product.plan.shape), product.dtype, stream);
  product.run(stream, out);
  return out;
}

void ops::matmul_out(const Tensor& out, const Tensor& a, const Tensor& b, bool transpose_a,
                     bool transpose_b) {
  Product product(a, b, transpose_a, transpose_b);
  StreamState& stream = stream_for("matmul", &a, &b);
  const Destination to("matmul", stream, out, product.plan.shape, product.dtype,
                       overlap(out, a) || overlap(out, b));
  product.run(stream, *to);
  to.finish();
}

}  // namespace devhal
