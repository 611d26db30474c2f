#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"
#include "runtime/ops.h"
#include "runtime/selection.h"
#include "tensor/internals.h"
#include "tensor/out.h"
#include "tensor/promotion.h"

namespace devhal {
namespace detail {
namespace {

Extents extents(const Operand& operand) {
  return operand.tensor() != nullptr ? Extents(operand.tensor()->shape()) : Extents();
}

/// Whether a kernel could read an element of `input` after overwriting it.
bool clobbers(const Use& output, const Use& input, bool same_layout) {
  return output.block == input.block && output.range.overlaps(input.range) &&
         !(same_layout && output.range.begin == input.range.begin);
}

/// Queues `out = op(operands)`, reading each as `input_dtype`. All shapes broadcast to `out`'s.
/// `axes` are those of the broadcast, and may be left out where no input needs more than one.
void run(const char* name, Op op, StreamState& stream, const Tensor& out, DType input_dtype,
         std::span<const Operand> operands, const SmallVector<Axis, 2>& axes = {}) {
  BuiltinOp builtin;
  builtin.op = op;
  builtin.dtype = out.dtype();
  builtin.input_dtype = input_dtype;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].tensor() != nullptr) continue;
    builtin.immediate = encode(name, operands[i].scalar(), input_dtype);
    builtin.immediate_input = static_cast<std::int8_t>(i);
  }
  if (out.size() == 0) return;

  const Use output = writing(out);
  std::array<Use, 3> uses;
  std::size_t used = 0;
  std::vector<Tensor> copies;
  Axis flat{out.size(), {0, 0}};
  bool is_flat = true;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Tensor* input = operands[i].tensor();
    if (input == nullptr) continue;
    const bool whole = input->size() == out.size();
    Use use = reading(*input);
    if (input->dtype() != input_dtype ||
        clobbers(output, use, whole && input->nbytes() == out.nbytes())) [[unlikely]] {
      use = reading(copies.emplace_back(converted(name, stream, *input, input_dtype)));
    }
    builtin.in[i] = use.address();
    uses[used++] = use;
    flat.stride[i] = whole ? 1 : 0;
    is_flat = is_flat && (whole || input->size() == 1);
  }
  if (is_flat) {
    builtin.axes.push_back(flat);
  } else {
    builtin.axes = axes;
  }
  builtin.out = output.address();
  uses[used++] = output;
  submit_op(stream, name, {uses.data(), used}, builtin);
}

[[gnu::always_inline]] inline DType binary_type(Op op, const Operand& a, const Operand& b) {
  const Tensor* x = a.tensor();
  const Tensor* y = b.tensor();
  if (x != nullptr && is_floating(x->dtype()) && (y == nullptr || y->dtype() == x->dtype()))
    return x->dtype();
  if (x != nullptr && y != nullptr) return result_type(op, promote(x->dtype(), y->dtype()));
  if (x != nullptr) return result_type(op, promote(x->dtype(), b.scalar()));
  if (y != nullptr) return result_type(op, promote(y->dtype(), a.scalar()));
  throw TypeError(concat(name(op), ": at least one operand must be a Tensor"));
}

[[noreturn, gnu::noinline]] void refuse_shapes(Op op, const Operand& a, const Operand& b) {
  throw ValueError(concat(name(op), ": shapes ", format_shape(extents(a)), " and ",
                          format_shape(extents(b)), " do not broadcast"));
}

[[noreturn, gnu::noinline]] void refuse_devices(const char* op, const Tensor& a, const Tensor& b) {
  throw ValueError(concat(op, ": the operands are on different devices, ", a.device().str(),
                          " and ", b.device().str(), "; move one with to()"));
}

/// Operands of one shape, or with a number, need no plan and stay out of the op cache.
[[gnu::always_inline]] inline OpPlan binary_plan(Op op, const Operand& a, const Operand& b) {
  OpPlan plan;
  if (a.tensor() == nullptr) {
    plan.shape = b.tensor()->shape();
  } else if (b.tensor() == nullptr || a.tensor()->shape() == b.tensor()->shape()) {
    plan.shape = a.tensor()->shape();
  } else if (!plan_broadcast(extents(a), extents(b), plan)) {
    refuse_shapes(op, a, b);
  }
  return plan;
}

Tensor binary(Op op, const Operand& a, const Operand& b) {
  const DType dtype = binary_type(op, a, b);
  StreamState& stream = stream_for(name(op), a.tensor(), b.tensor());
  OpPlan plan = binary_plan(op, a, b);
  Tensor out = make_result(name(op), std::move(plan.shape), dtype, stream);
  run(name(op), op, stream, out, dtype, std::array{a, b}, plan.axes);
  return out;
}

void binary_out(Op op, const Tensor& out, const Operand& a, const Operand& b) {
  const DType dtype = binary_type(op, a, b);
  StreamState& stream = stream_for(name(op), a.tensor(), b.tensor());
  const OpPlan plan = binary_plan(op, a, b);
  const Destination to(name(op), stream, out, plan.shape, dtype);
  run(name(op), op, stream, *to, dtype, std::array{a, b}, plan.axes);
  to.finish();
}

void unary_out(Op op, const Tensor& out, const Tensor& x) {
  const DType dtype = result_type(op, x.dtype());
  StreamState& stream = stream_for(name(op), &x);
  const Destination to(name(op), stream, out, x.shape(), dtype);
  run(name(op), op, stream, *to, dtype, std::array{Operand(x)});
  to.finish();
}

/// The bytes of a tensor whose dtype has no casts, as integers. A complex128 becomes two of them,
/// along a new last axis.
Tensor as_integers(const Tensor& x) {
  if (x.dtype() != DType::complex128)
    return x.view(is_complex(x.dtype()) ? DType::int64 : DType::uint8);
  Shape shape = x.shape();
  shape.push_back(1);
  return x.reshape(std::move(shape)).view(DType::int64);
}

/// `assign` where a dtype has no casts, so that only zeros and copies are possible.
[[gnu::noinline]] void assign_bits(const char* op, StreamState& stream, const Tensor& target,
                                   const Operand& source) {
  if (const Tensor* x = source.tensor()) {
    require_cast(op, target.dtype(), x->dtype());
    return assign(op, stream, as_integers(target), as_integers(*x));
  }
  if (std::visit([](auto number) { return number != 0; }, source.scalar().value())) {
    throw TypeError(concat(op, ": ", name(target.dtype()), " is a storage dtype, which is only ",
                           "filled with 0; copy the values in, or fill a view() of it"));
  }
  assign(op, stream, as_integers(target.reshape({target.size()})), 0);
}

Tensor unary(Op op, const Tensor& x) {
  const DType dtype = result_type(op, x.dtype());
  StreamState& stream = stream_for(name(op), &x);
  Tensor out = make_result(name(op), x.shape(), dtype, stream);
  run(name(op), op, stream, out, dtype, std::array{Operand(x)});
  return out;
}

}  // namespace

StreamState& stream_for(const char* op, const Tensor* a, const Tensor* b) {
  DeviceState& device = TensorInternals::device(a != nullptr ? *a : *b).compute();
  if (a != nullptr && b != nullptr && &TensorInternals::device(*b).compute() != &device) {
    refuse_devices(op, *a, *b);
  }
  return selected_state(device);
}

void assign(const char* op, StreamState& stream, const Tensor& target, Operand source) {
  const DType dtype = (source.tensor() != nullptr ? *source.tensor() : target).dtype();
  if (!has_casts(dtype) || !has_casts(target.dtype())) [[unlikely]]
    return assign_bits(op, stream, target, source);
  OpPlan plan;
  if (const Tensor* x = source.tensor();
      x != nullptr && x->size() > 1 && x->size() < target.size()) {
    plan_broadcast(x->shape(), target.shape(), plan);
    for (Axis& axis : plan.axes) axis.stride[1] = 0;
  }
  run(op, Op::cast, stream, target, dtype, {&source, 1}, plan.axes);
}

Tensor converted(const char* op, StreamState& stream, const Tensor& x, DType dtype) {
  Tensor out = make_result(op, x.shape(), dtype, stream);
  assign(op, stream, out, x);
  return out;
}

}  // namespace detail

using namespace detail;

Tensor ops::add(Operand a, Operand b) { return binary(Op::add, a, b); }
Tensor ops::sub(Operand a, Operand b) { return binary(Op::sub, a, b); }
Tensor ops::mul(Operand a, Operand b) { return binary(Op::mul, a, b); }
Tensor ops::div(Operand a, Operand b) { return binary(Op::div, a, b); }
Tensor ops::maximum(Operand a, Operand b) { return binary(Op::maximum, a, b); }

Tensor ops::neg(const Tensor& x) { return unary(Op::neg, x); }
Tensor ops::abs(const Tensor& x) { return unary(Op::abs, x); }
Tensor ops::exp(const Tensor& x) { return unary(Op::exp, x); }
Tensor ops::relu(const Tensor& x) { return unary(Op::relu, x); }

Tensor ops::cast(const Tensor& x, DType dtype) {
  return converted("cast", stream_for("cast", &x), x, dtype);
}

void ops::add_out(const Tensor& out, Operand a, Operand b) { binary_out(Op::add, out, a, b); }
void ops::sub_out(const Tensor& out, Operand a, Operand b) { binary_out(Op::sub, out, a, b); }
void ops::mul_out(const Tensor& out, Operand a, Operand b) { binary_out(Op::mul, out, a, b); }
void ops::div_out(const Tensor& out, Operand a, Operand b) { binary_out(Op::div, out, a, b); }
void ops::maximum_out(const Tensor& out, Operand a, Operand b) {
  binary_out(Op::maximum, out, a, b);
}

void ops::neg_out(const Tensor& out, const Tensor& x) { unary_out(Op::neg, out, x); }
void ops::abs_out(const Tensor& out, const Tensor& x) { unary_out(Op::abs, out, x); }
void ops::exp_out(const Tensor& out, const Tensor& x) { unary_out(Op::exp, out, x); }
void ops::relu_out(const Tensor& out, const Tensor& x) { unary_out(Op::relu, out, x); }

void ops::cast_out(const Tensor& out, const Tensor& x) {
  StreamState& stream = stream_for("cast", &x);
  require_out("cast", out, x.shape(), stream);
  assign("cast", stream, out, x);
}

void operator+=(const Tensor& a, Operand b) { binary_out(Op::add, a, a, b); }
void operator-=(const Tensor& a, Operand b) { binary_out(Op::sub, a, a, b); }
void operator*=(const Tensor& a, Operand b) { binary_out(Op::mul, a, a, b); }
void operator/=(const Tensor& a, Operand b) { binary_out(Op::div, a, a, b); }

}  // namespace devhal
