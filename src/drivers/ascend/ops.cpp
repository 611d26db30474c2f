#include "drivers/ascend/ops.h"

#include "base/text.h"
#include "drivers/ascend/routes.h"

namespace devhal::detail::ascend {
namespace {

/// Why the chip cannot run a kernel exactly, or null.
const char* obstacle(const Context& context, const BuiltinOp& kernel) {
  const bool old = context.first_generation();
  if (old && (kernel.dtype == DType::bfloat16 || kernel.input_dtype == DType::bfloat16)) {
    return "it has no bfloat16; use float16 or float32";
  }
  // Below this length, neither the sum of 32-bit terms nor that of 32-bit halves can overflow.
  if (kernel.op == Op::sum && !is_floating(kernel.dtype) && itemsize(kernel.input_dtype) >= 4 &&
      kernel.k >= std::int64_t{1} << 31) {
    return "a total of 2**31 terms or more could overflow inside aclnn; sum shorter slices";
  }
  if (kernel.op != Op::matmul || kernel.dtype == DType::float16) return nullptr;
  if (old) return "it multiplies matrices of float16 only; cast them, or use the CPU";
  if (kernel.dtype == DType::bfloat16 || kernel.dtype == DType::float32) return nullptr;
  return "it multiplies matrices of float16, bfloat16 and float32 only; cast them, or use the CPU";
}

/// The views of a kernel's `axes`, over an output whose innermost step is `unit` elements.
Views views_of(const BuiltinOp& kernel, std::int64_t unit) {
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

bool is_fill(const BuiltinOp& kernel) {
  return kernel.op == Op::cast && kernel.immediate_input == 0 && kernel.dtype == kernel.input_dtype;
}

/// An elementwise op that takes a route runs in pieces, which bounds the route's temporaries.
std::int64_t elements_per_piece(const Context& context, const BuiltinOp& kernel) {
  const bool whole = kernel.op >= Op::sum || is_fill(kernel) ||
                     is_direct(context, kernel.op, kernel.dtype, kernel.input_dtype);
  return whole ? INT64_MAX : std::int64_t{1} << 20;
}

void elementwise(const Context& context, Pass& pass, const BuiltinOp& kernel) {
  Views views = views_of(kernel, 1);
  if (kernel.immediate_input >= 0) {
    if (is_fill(kernel)) {
      return pass.fill({kernel.out.flat(), kernel.dtype, {{kernel.steps(), 1}}}, kernel.immediate);
    }
    // The operators that take a scalar may narrow it, or divide by its reciprocal.
    views[kernel.immediate_input].address =
        pass.constant(kernel.input_dtype, kernel.immediate, {.dimensions = {{1, 1}}}).address;
  }
  const std::int64_t most = elements_per_piece(context, kernel);
  for_each_part(views, aclnn::kMostAxes, 0, [&](const Views& part) {
    for_each_piece(part, most, [&](Views piece) {
      if (input_count(kernel.op) == 2) shrink_broadcasts(piece[0], piece[1]);
      pass.in_scope([&] { run_elementwise(context, pass, kernel.op, piece); });
    });
  });
}

void matmul(Pass& pass, const BuiltinOp& kernel) {
  Views views = views_of(kernel, kernel.m * kernel.n);
  shrink_broadcasts(views[0], views[1]);
  const auto append = [](View& view, std::int64_t rows, std::int64_t columns, bool transposed) {
    view.dimensions.push_back({rows, transposed ? 1 : columns});
    view.dimensions.push_back({columns, transposed ? rows : 1});
  };
  append(views[0], kernel.m, kernel.k, kernel.transpose_a);
  append(views[1], kernel.k, kernel.n, kernel.transpose_b);
  append(views[2], kernel.m, kernel.n, false);
  for_each_part(views, aclnn::kMostMatmulAxes, 2,
                [&](const Views& part) { pass.matmul(part, kernel.may_round_inputs); });
}

/// Measures or queues a kernel, as a `Pass` does. Returns the bytes of workspace that it takes.
std::size_t make_pass(const Context& context, acl::Stream stream, Workspace workspace,
                      const BuiltinOp& kernel) {
  const Current acl(context);
  Pass pass(stream, workspace);
  if (kernel.op == Op::sum) {
    const std::int64_t m = kernel.m, k = kernel.k, n = kernel.n;
    run_sum(context, pass, {kernel.in[0].flat(), kernel.input_dtype, {{m, k * n}, {k, n}, {n, 1}}},
            {kernel.out.flat(), kernel.dtype, {{m, n}, {n, 1}}});
  } else if (kernel.op == Op::matmul) {
    matmul(pass, kernel);
  } else {
    elementwise(context, pass, kernel);
  }
  return pass.workspace_bytes();
}

}  // namespace

bool is_quick(const Context& context, const BuiltinOp& kernel) {
  constexpr std::size_t kMostAxesForOneLaunch = 4;
  return kernel.axes.size() <= kMostAxesForOneLaunch &&
         kernel.steps() <= elements_per_piece(context, kernel);
}

std::size_t workspace_bytes(const Context& context, const BuiltinOp& kernel) {
  // Planning follows no address, so any aligned one that is no operand's will do.
  constexpr Workspace kImaginary{{std::uintptr_t{1} << 20, 0}, SIZE_MAX};
  try {
    if (const char* reason = obstacle(context, kernel)) throw DeviceError(reason);
    return make_pass(context, nullptr, kImaginary, kernel);
  } catch (const FatalDeviceError&) {
    throw;
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const DeviceError& error) {
    const std::string to =
        kernel.dtype == kernel.input_dtype ? "" : concat(" to ", name(kernel.dtype));
    throw DeviceError(concat(name(kernel.op), " of ", name(kernel.input_dtype), to,
                             " cannot run on ", context.chip(), ": ", error.what()));
  }
}

void run_kernel(const Context& context, acl::Stream stream, Workspace workspace,
                const BuiltinOp& kernel) {
  try {
    make_pass(context, stream, workspace, kernel);
  } catch (const OutOfMemoryError& error) {
    const bool in_place = kernel.out == kernel.in[0] || kernel.out == kernel.in[1];
    if (!in_place || is_quick(context, kernel)) throw;
    throw DeviceError(error.what());  // Some pieces may have run, and must not be repeated.
  }
}

}  // namespace devhal::detail::ascend
