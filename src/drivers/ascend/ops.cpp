#include "drivers/ascend/ops.h"

#include <algorithm>

#include "core/text.h"
#include "drivers/ascend/view.h"

namespace devhal::detail::ascend {
namespace {

/// Why the chip cannot run a kernel exactly, or null.
const char* obstacle(const Context& context, const Kernel& kernel) {
  const bool old = context.first_generation();
  if (old && (kernel.dtype == DType::bfloat16 || kernel.input_dtype == DType::bfloat16)) {
    return "it has no bfloat16; use float16 or float32";
  }
  if (kernel.op != Op::matmul || kernel.dtype == DType::float16) return nullptr;
  if (old) return "it multiplies matrices of float16 only; cast them, or use the CPU";
  if (kernel.dtype == DType::bfloat16 || kernel.dtype == DType::float32) return nullptr;
  return "it multiplies matrices of float16, bfloat16 and float32 only; cast them, or use the CPU";
}

/// The views of a kernel's `axes`, over an output whose innermost step is `unit` elements.
Views views_of(const Kernel& kernel, std::int64_t unit) {
  Views views = {View{kernel.in[0].flat(), kernel.input_dtype},
                 View{kernel.in[1].flat(), kernel.input_dtype},
                 View{kernel.out.flat(), kernel.dtype}};
  std::int64_t step = kernel.steps() * unit;
  for (const Axis& axis : kernel.axes) {
    step /= axis.extent;
    views[0].dimensions.push_back({axis.extent, axis.stride[0]});
    views[1].dimensions.push_back({axis.extent, axis.stride[1]});
    views[2].dimensions.push_back({axis.extent, step});
  }
  return views;
}

/// Lets the operator broadcast where it can. A stride of 0 makes aclnn expand a copy first.
void shrink_broadcasts(View& a, View& b) {
  for (std::size_t i = 0; i < a.dimensions.size(); ++i) {
    if (b.dimensions[i].stride == 0) {
      b.dimensions[i].extent = 1;
    } else if (a.dimensions[i].stride == 0) {
      a.dimensions[i].extent = 1;
    }
  }
}

/// One pass over a kernel's operators, which either measures them or queues them.
///
/// The workspace holds our temporaries, and after them what aclnn asks for. The operators run in
/// order, so they share that part.
class Pass {
 public:
  /// With no stream it only measures.
  Pass(const Context& context, acl::Stream stream, Workspace workspace)
      : context_(context), stream_(stream), workspace_(workspace) {}

  /// Returns the bytes of workspace that the kernel takes.
  std::size_t make(const Kernel& kernel) {
    const Current acl(context_);
    if (kernel.op == Op::sum) {
      sum(kernel);
    } else if (kernel.op == Op::matmul) {
      matmul(kernel);
    } else {
      elementwise(kernel);
    }
    return needed_;
  }

 private:
  void elementwise(Kernel kernel) {
    // What aclnn lacks for a dtype is done, as exactly, by another operator.
    if (kernel.op == Op::relu && kernel.dtype == DType::bool_) kernel.op = Op::cast;
    Views views = views_of(kernel, 1);
    if (kernel.immediate_input >= 0) {
      if (kernel.op == Op::cast && kernel.dtype == kernel.input_dtype) {
        return fill({kernel.out.flat(), kernel.dtype, {{kernel.steps(), 1}}}, kernel.immediate);
      }
      // The operators that take a scalar may narrow it, or divide by its reciprocal.
      make_constant(views[kernel.immediate_input], kernel.immediate);
    }
    if (kernel.op == Op::relu && kernel.dtype == DType::float64) {
      kernel.op = Op::maximum;
      make_constant(views[1], {});
    } else if (kernel.op == Op::neg && kernel.dtype == DType::uint8) {
      kernel.op = Op::sub;
      views[1] = views[0];
      make_constant(views[0], {});
    }
    if (input_count(kernel.op) == 2) shrink_broadcasts(views[0], views[1]);
    for_each_part(views, aclnn::kMostAxes, 0, [&](const Views& part) { map(kernel.op, part); });
  }

  void map(Op op, const Views& views) {
    const auto a = tensor(views[0]);
    const auto out = tensor(views[2]);
    switch (op) {
      case Op::cast: return call(api_.aclnnCast, a, data_type(views[2].dtype), out);
      case Op::neg: return call(api_.aclnnNeg, a, out);
      case Op::abs: return call(api_.aclnnAbs, a, out);
      case Op::exp: return call(api_.aclnnExp, a, out);
      case Op::relu: return call(api_.aclnnRelu, a, out);
      case Op::add: return call(api_.aclnnAdd, a, tensor(views[1]), one(), out);
      case Op::sub: return call(api_.aclnnSub, a, tensor(views[1]), one(), out);
      case Op::mul: return call(api_.aclnnMul, a, tensor(views[1]), out);
      case Op::div: return call(api_.aclnnDiv, a, tensor(views[1]), out);
      default: return call(api_.aclnnMaximum, a, tensor(views[1]), out);
    }
  }

  void sum(const Kernel& kernel) {
    const std::int64_t m = kernel.m, k = kernel.k, n = kernel.n;
    const View in{kernel.in[0].flat(), kernel.input_dtype, {{m, k * n}, {k, n}, {n, 1}}};
    const View out{kernel.out.flat(), kernel.dtype, {{m, n}, {n, 1}}};
    // aclnn promises no more precision than the result has.
    const bool narrow = itemsize(kernel.dtype) == 2;
    View total = out;
    if (narrow) total = {temporary(m * n * sizeof(float)), DType::float32, out.dimensions};
    call(api_.aclnnReduceSum, tensor(in), int_array(std::array<std::int64_t, 1>{1}), false,
         data_type(total.dtype), tensor(total));
    if (narrow) map(Op::cast, {total, {}, out});
  }

  void matmul(const Kernel& kernel) {
    Views views = views_of(kernel, kernel.m * kernel.n);
    shrink_broadcasts(views[0], views[1]);
    const auto append = [](View& view, std::int64_t rows, std::int64_t columns, bool transposed) {
      view.dimensions.push_back({rows, transposed ? 1 : columns});
      view.dimensions.push_back({columns, transposed ? rows : 1});
    };
    append(views[0], kernel.m, kernel.k, kernel.transpose_a);
    append(views[1], kernel.k, kernel.n, kernel.transpose_b);
    append(views[2], kernel.m, kernel.n, false);
    for_each_part(views, aclnn::kMostMatmulAxes, 2, [&](const Views& part) {
      call(api_.aclnnMatmul, tensor(part[0]), tensor(part[1]), tensor(part[2]), aclnn::kKeepDType);
    });
  }

  void fill(const View& view, Value value) {
    call(api_.aclnnInplaceFillScalar, tensor(view), scalar(value, view.dtype));
  }

  /// Points a view at one element that holds `value`.
  void make_constant(View& view, Value value) {
    view.address = temporary(itemsize(view.dtype));
    for (auto& dimension : view.dimensions) dimension.stride = 0;
    fill({view.address, view.dtype, {{1, 1}}}, value);
  }

  std::uintptr_t temporary(std::size_t bytes) {
    constexpr std::size_t kPadding = 32, kGrain = 512;
    const std::uintptr_t address = workspace_.address.flat() + used_;
    used_ += (bytes + kPadding + kGrain - 1) / kGrain * kGrain;
    require(used_);
    return address;
  }

  void require(std::size_t bytes) {
    needed_ = std::max(needed_, bytes);
    if (bytes <= workspace_.bytes) return;
    throw DeviceError(concat("aclnn now wants a workspace of ", bytes, " bytes, and had asked for ",
                             workspace_.bytes,
                             "; set CANN's options, such as determinism, before the first op"));
  }

  template <class... Arguments>
  void call(const aclnn::Operator<Arguments...>& op, std::type_identity_t<Arguments>... arguments) {
    std::uint64_t bytes = 0;
    aclnn::Executor executor = nullptr;
    op.plan(arguments..., &bytes, &executor);
    if (stream_ == nullptr || used_ + bytes > workspace_.bytes) {
      // The manual pairs these two. The first may refuse, and the second frees it all the same.
      acl::tolerate(api_.aclSetAclOpExecutorRepeatable.attempt(executor));
      acl::tolerate(api_.aclDestroyAclOpExecutor.attempt(executor));
      return require(used_ + bytes);
    }
    void* scratch = bytes == 0 ? nullptr : (workspace_.address + used_).pointer();
    const acl::Result result = op.run.attempt(scratch, bytes, executor, stream_);
    if (result == acl::Result::success) return;
    // aclnn hides an earlier fault behind a code of its own. The stream tells the true one.
    auto status = acl::StreamStatus::not_ready;
    acl::api().aclrtStreamQuery(stream_, &status);
    acl::throw_failure(op.run.name, result);
  }

  const Context& context_;
  const aclnn::Api& api_ = aclnn::api();
  acl::Stream stream_;
  Workspace workspace_;
  std::size_t used_ = 0;
  std::size_t needed_ = 0;
};

}  // namespace

std::size_t workspace_bytes(const Context& context, const Kernel& kernel) {
  // Planning follows no address, so any aligned one that is no operand's will do.
  constexpr Workspace kImaginary{{std::uintptr_t{1} << 20, 0}, SIZE_MAX};
  try {
    if (const char* reason = obstacle(context, kernel)) throw DeviceError(reason);
    return Pass(context, nullptr, kImaginary).make(kernel);
  } catch (const FatalDeviceError&) {
    throw;
  } catch (const DeviceError& error) {
    const std::string to =
        kernel.dtype == kernel.input_dtype ? "" : concat(" to ", name(kernel.dtype));
    throw DeviceError(concat(name(kernel.op), " of ", name(kernel.input_dtype), to,
                             " cannot run on ", context.chip(), ": ", error.what()));
  }
}

void run_kernel(const Context& context, acl::Stream stream, Workspace workspace,
                const Kernel& kernel) {
  Pass(context, stream, workspace).make(kernel);
}

}  // namespace devhal::detail::ascend
