#include "drivers/opencl/launcher.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "drivers/common/signals.h"
#include "drivers/opencl/kernels/arguments.h"
#include "drivers/opencl/memory.h"
#include "drivers/opencl/walk.h"

namespace devhal::detail::opencl {
namespace {

/// The output, then the inputs.
using Operands = std::array<Address, 3>;

Index divide_up(Index a, Index b) { return (a + b - 1) / b; }

/// Shares out units that each cost about as much as `elements` do in an elementwise op.
Share share_out(const Geometry& geometry, Index units, Index elements, Index at_least = 1) {
  const Index span = std::max(geometry.grain / elements, divide_up(units, geometry.most_groups));
  return {units, divide_up(span, at_least) * at_least};
}

/// The innermost axes go into `walk`. The host loops over the rest, and calls `run(step, steps)`
/// with the number of steps that each launch makes.
template <class Run>
void walk_through(const BuiltinOp& kernel, std::span<const Axis> axes, Walk& walk, Run run) {
  Index steps = 1;
  for (; !axes.empty() && walk.axes < kWalkAxes; axes = axes.first(axes.size() - 1)) {
    steps *= walk.extent[walk.axes] = axes.back().extent;
    std::ranges::copy(axes.back().stride, &walk.stride[2 * walk.axes++]);
  }
  for_each_step(kernel, axes, [&](Index step, std::array<Index, 2> inputs) {
    std::ranges::copy(inputs, walk.start);
    run(step, steps);
  });
}

// Each of these calls `run(program, operands, arguments)` once for every launch.

template <class Run>
void plan_map(const Geometry& geometry, const BuiltinOp& kernel, Run run) {
  const Axis& last = kernel.axes.back();
  MapArguments arguments{};
  arguments.row = last.extent;
  std::ranges::copy(last.stride, arguments.step);
  arguments.immediate_input = static_cast<std::uint8_t>(kernel.immediate_input);
  std::memcpy(&arguments.immediate, kernel.immediate.data(), sizeof arguments.immediate);
  // Every argument needs a buffer, even if it is never read.
  Operands operands = {kernel.out, kernel.out, kernel.out};
  for (int i = 0; i < input_count(kernel.op); ++i) {
    if (i != kernel.immediate_input) operands[1 + i] = kernel.in[i];
  }
  const std::span<const Axis> outer(kernel.axes.begin(), kernel.axes.size() - 1);
  walk_through(kernel, outer, arguments.rows, [&](Index step, Index rows) {
    arguments.share = share_out(geometry, rows * last.extent, 1);
    arguments.out = position(kernel.out, kernel.dtype) + step * arguments.share.units;
    run(ProgramId{kernel.op, kernel.dtype, kernel.input_dtype}, operands, arguments);
  });
}

bool sums_rows(const Geometry& geometry, const BuiltinOp& kernel, Index k) {
  return kernel.n == 1 && k >= geometry.items();
}

/// The terms in each part of a sum. Few, long sums are cut up so as to occupy the whole device.
Index part_length(const Geometry& geometry, const BuiltinOp& kernel) {
  constexpr Index kEnoughGroups = 1024;
  constexpr Index kLongestColumn = 64;
  if (sums_rows(geometry, kernel, kernel.k)) {
    const Index part = divide_up(kernel.k, divide_up(kEnoughGroups, kernel.m));
    return std::min(kernel.k, divide_up(part, 4 * geometry.grain) * 4 * geometry.grain);
  }
  if (kernel.m * kernel.k * kernel.n <= geometry.grain) return kernel.k;
  const Index units = kernel.m * divide_up(kernel.n, geometry.width);
  const Index part = divide_up(kernel.k, divide_up(kEnoughGroups * geometry.items(), units));
  return std::min(kernel.k, std::max(part, kLongestColumn));
}

template <class Run>
void plan_sum(const Geometry& geometry, Address workspace, const BuiltinOp& kernel, Run run) {
  const auto pass = [&](DType to, Address out, DType from, Address in, Index k, Index part) {
    const bool rows = sums_rows(geometry, kernel, k);
    const Index parts = divide_up(k, part);
    const Share share =
        rows ? share_out(geometry, kernel.m * parts, part)
             : share_out(geometry, kernel.m * parts * divide_up(kernel.n, geometry.width),
                         part * geometry.width, geometry.items());
    run(ProgramId{Op::sum, to, from, rows}, Operands{out, in, in},
        SumArguments{share, position(out, to), position(in, from), k, kernel.n, parts, part});
  };
  const Index part = part_length(geometry, kernel);
  const Index parts = divide_up(kernel.k, part);
  if (parts == 1) {
    return pass(kernel.dtype, kernel.out, kernel.input_dtype, kernel.in[0], kernel.k, part);
  }
  const DType partial = accumulator(kernel.dtype);
  pass(partial, workspace, kernel.input_dtype, kernel.in[0], kernel.k, part);
  pass(kernel.dtype, kernel.out, partial, workspace, parts, parts);
}

template <class Run>
void plan_matmul(const Geometry& geometry, const BuiltinOp& kernel, Run run) {
  const Index m = kernel.m, n = kernel.n, k = kernel.k;
  MatmulArguments arguments{.share = {},
                            .out = 0,
                            .m = m,
                            .n = n,
                            .k = k,
                            .a_stride = {kernel.transpose_a ? 1 : k, kernel.transpose_a ? m : 1},
                            .b_stride = {kernel.transpose_b ? 1 : n, kernel.transpose_b ? k : 1},
                            .batches = {}};
  constexpr Index kTooThinForTiles = 4;
  const bool dots = arguments.a_stride[1] == 1 && arguments.b_stride[0] == 1 &&
                    std::min(m, n) <= kTooThinForTiles && k >= geometry.items();
  const Index height = dots ? 1 : geometry.side * geometry.rows;
  const Index width = dots ? 1 : geometry.side * geometry.vectors * geometry.width;
  walk_through(kernel, kernel.axes, arguments.batches, [&](Index step, Index batches) {
    arguments.share = share_out(geometry, batches * divide_up(m, height) * divide_up(n, width),
                                k * (height + width));
    arguments.out = position(kernel.out, kernel.dtype) + step * batches * m * n;
    run(ProgramId{Op::matmul, kernel.dtype, kernel.dtype, dots},
        Operands{kernel.out, kernel.in[0], kernel.in[1]}, arguments);
  });
}

ProgramId as_bits(ProgramId id) {
  if (id.op != Op::cast || id.out != id.in) return id;
  // A copy needs no arithmetic, so it works even if the device lacks the type.
  const std::size_t size = itemsize(id.in);
  const DType bits = size == 1   ? DType::uint8
                     : size == 2 ? DType::uint16
                     : size == 4 ? DType::int32
                                 : DType::int64;
  return {Op::cast, bits, bits};
}

template <class Run>
void plan(const Geometry& geometry, Address workspace, const BuiltinOp& kernel, Run run) {
  if (kernel.op == Op::sum) return plan_sum(geometry, workspace, kernel, run);
  if (kernel.op == Op::matmul) return plan_matmul(geometry, kernel, run);
  plan_map(geometry, kernel, run);
}

}  // namespace

std::size_t Launcher::workspace_bytes(const Geometry& geometry, const BuiltinOp& kernel) {
  if (kernel.op != Op::sum) return 0;
  const Index parts = divide_up(kernel.k, part_length(geometry, kernel));
  return parts == 1 ? 0 : kernel.m * parts * kernel.n * itemsize(accumulator(kernel.dtype));
}

bool Launcher::is_ready(const Programs& programs, const BuiltinOp& kernel) {
  if (kernel.axes.size() > kWalkAxes) return false;
  bool ready = true;
  plan(programs.geometry(), {}, kernel, [&](ProgramId id, const Operands&, const auto&) {
    ready = ready && programs.is_built(as_bits(id));
  });
  return ready;
}

void Launcher::launch(Workspace workspace, const BuiltinOp& kernel, const OnCommand& queued) {
  const auto run = [&](ProgramId wanted, const Operands& operands, const auto& arguments) {
    const ProgramId id = as_bits(wanted);
    cl::Owned<cl::Kernel>& compiled = kernels_[id.index()];
    std::optional<SignalGuard> signals;  // Some drivers end the compilation in the first launch.
    if (!programs_.is_built(id)) signals.emplace(programs_.context().driver_code());
    if (!compiled) compiled = programs_.create_kernel(id);
    queued(Event::of(queue_, [&](const cl::Calls& cl, cl::Event* made) {
      for (cl::Uint i = 0; i < operands.size(); ++i) {
        cl->clSetKernelArg(compiled.get(), i, sizeof operands[i].handle, &operands[i].handle);
      }
      cl->clSetKernelArg(compiled.get(), operands.size(), sizeof arguments, &arguments);
      const cl::Size group = programs_.geometry().items();
      const cl::Size all = group * divide_up(arguments.share.units, arguments.share.span);
      cl->clEnqueueNDRangeKernel(queue_, compiled.get(), 1, nullptr, &all, &group, 0, nullptr,
                                 made);
    }));
  };
  plan(programs_.geometry(), workspace.address, kernel, run);
}

}  // namespace devhal::detail::opencl
