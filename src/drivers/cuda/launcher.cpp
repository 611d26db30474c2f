#include "drivers/cuda/launcher.h"

#include <algorithm>
#include <bit>

#include "devhal/error.h"
#include "drivers/cuda/kernels/arguments.h"

namespace devhal::detail::cuda {
namespace {

using kernels::kThreads;
using std::int64_t;

constexpr int64_t kWarp = 32;
/// A larger grid would be no faster than blocks that loop.
constexpr int64_t kMostBlocksPerMultiprocessor = 512;

// The scratch memory of sums: arrival counters, then partial results.
constexpr int64_t kScratchBytes = 2 << 20;
constexpr int64_t kCounterBytes = 64 << 10;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t power_of_two_above(int64_t x) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(x)));
}
int64_t bytes_of(DType dtype) { return static_cast<int64_t>(itemsize(dtype)); }

kernels::Axes axes_of(const BuiltinOp& kernel) {
  kernels::Axes axes{};
  for (const Axis& axis : kernel.axes) {
    axes.extent[axes.rank] = axis.extent;
    axes.stride[0][axes.rank] = axis.stride[0];
    axes.stride[1][axes.rank++] = axis.stride[1];
  }
  return axes;
}

/// Whether packs of `width` elements are aligned in every operand, and never span two rows.
bool packs_fit(const BuiltinOp& kernel, int64_t width) {
  const auto aligned = [&](Address address, DType dtype) {
    return (address.flat() & (width * itemsize(dtype) - 1)) == 0;
  };
  const std::size_t last = kernel.axes.size() - 1;
  if (!aligned(kernel.out, kernel.dtype)) return false;
  if (last > 0 && kernel.axes[last].extent % width != 0) return false;
  for (int input = 0; input < input_count(kernel.op); ++input) {
    if (kernel.axes[last].stride[input] == 0) continue;
    if (!aligned(kernel.in[input], kernel.input_dtype)) return false;
    for (std::size_t axis = 0; axis < last; ++axis) {
      if (kernel.axes[axis].stride[input] % width != 0) return false;
    }
  }
  return true;
}

}  // namespace

Launcher::Launcher(const Context& context, Modules& modules, DeviceMemory& memory)
    : modules_(modules),
      multiprocessors_(context.properties().multi_processor_count),
      scratch_(memory, kScratchBytes) {}

void Launcher::launch(cu::Stream stream, const BuiltinOp& kernel) {
  if (kernel.axes.size() > kernels::kMostAxes) return launch_in_parts(stream, kernel);
  if (kernel.op == Op::sum) return sum(stream, kernel);
  if (kernel.op == Op::matmul) return matmul(stream, kernel);
  elementwise(stream, kernel);
}

void Launcher::launch_in_parts(cu::Stream stream, const BuiltinOp& kernel) {
  const Axis outer = kernel.axes[0];
  BuiltinOp part = kernel;
  part.axes.clear();
  for (std::size_t i = 1; i < kernel.axes.size(); ++i) part.axes.push_back(kernel.axes[i]);
  const int64_t outputs = part.steps() * (kernel.op == Op::matmul ? kernel.m * kernel.n : 1);
  for (int64_t i = 0; i < outer.extent; ++i) {
    try {
      launch(stream, part);
    } catch (const OutOfMemoryError& error) {
      if (i == 0) throw;
      throw DeviceError(error.what());  // An op in place must not be repeated.
    }
    part.out = part.out + outputs * bytes_of(kernel.dtype);
    for (const int input : {0, 1}) {
      part.in[input] = part.in[input] + outer.stride[input] * bytes_of(kernel.input_dtype);
    }
  }
}

void Launcher::elementwise(cu::Stream stream, const BuiltinOp& kernel) {
  const int64_t width =
      kernels::kPackBytes / std::max(bytes_of(kernel.dtype), bytes_of(kernel.input_dtype));
  const int64_t count = kernel.steps();
  const int64_t packs = packs_fit(kernel, width) ? count / width : 0;
  kernels::ElementwiseArguments arguments{
      .out = kernel.out.pointer<char>(),
      .in = {kernel.in[0].pointer<char>(), kernel.in[1].pointer<char>()},
      .immediate = std::bit_cast<unsigned long long>(kernel.immediate),
      .count = count,
      .packs = packs,
      .axes = axes_of(kernel)};
  if (kernel.immediate_input >= 0) arguments.in[kernel.immediate_input == 1] = nullptr;
  const int64_t longest = std::max(packs, count - packs * width);
  start(stream, kernel, {divide_up(longest, kThreads * kernels::kUnroll)}, &arguments);
}

void Launcher::sum(cu::Stream stream, const BuiltinOp& kernel) {
  constexpr int64_t kLoadsPerThread = 8;  // With fewer, combining the results would dominate.
  const int64_t width = kernels::kPackBytes / bytes_of(kernel.input_dtype);
  const bool packed = kernel.n == 1 && kernel.in[0].flat() % kernels::kPackBytes == 0 &&
                      (kernel.m == 1 || kernel.k % width == 0);
  const int64_t packs = packed ? kernel.k / width : 0;
  const int64_t loads = packs > 0 ? packs : kernel.k;
  const int64_t outputs = kernel.m * kernel.n;

  // A warp reads adjacent addresses: along k if n is 1, else along n.
  int64_t lanes = power_of_two_above(divide_up(loads, kLoadsPerThread));
  if (kernel.n == 1) lanes = std::max(lanes, std::min(power_of_two_above(loads), kWarp));
  lanes = std::min(lanes, kThreads / std::min(power_of_two_above(kernel.n), kWarp));
  const int64_t tiles = divide_up(outputs, kThreads / lanes);

  // Too few outputs to fill the device: several blocks share each.
  const int64_t wanted_blocks = std::min(16 * multiprocessors_, kCounterBytes / 4);
  int64_t splits = std::min({wanted_blocks / tiles, loads / (lanes * kLoadsPerThread),
                             (kScratchBytes - kCounterBytes) / 8 / outputs});
  const std::uintptr_t scratch = splits > 1 ? sum_scratch(stream) : 0;
  if (scratch == 0) splits = 1;

  kernels::SumArguments arguments{.out = kernel.out.pointer<char>(),
                                  .in = kernel.in[0].pointer<char>(),
                                  .partials = reinterpret_cast<char*>(scratch + kCounterBytes),
                                  .arrivals = reinterpret_cast<char*>(scratch),
                                  .outputs = outputs,
                                  .k = kernel.k,
                                  .n = kernel.n,
                                  .packs = packs,
                                  .lanes = static_cast<int>(lanes)};
  start(stream, kernel, {tiles, splits}, &arguments);
}

std::uintptr_t Launcher::sum_scratch(cu::Stream stream) {
  const std::uintptr_t address = scratch_.address();
  if (address != 0 && !scratch_cleared_) {
    cu::api().cuMemsetD8Async(address, 0, kCounterBytes, stream);
    scratch_cleared_ = true;
  }
  return address;
}

void Launcher::matmul(cu::Stream stream, const BuiltinOp& kernel) {
  kernels::MatmulArguments arguments{
      .out = kernel.out.pointer<char>(),
      .in = {kernel.in[0].pointer<char>(), kernel.in[1].pointer<char>()},
      .m = kernel.m,
      .n = kernel.n,
      .k = kernel.k,
      .tiles = kernel.steps() * divide_up(kernel.m, kernels::kTile) *
               divide_up(kernel.n, kernels::kTile),
      .transpose = {kernel.transpose_a, kernel.transpose_b},
      .batch = axes_of(kernel)};
  start(stream, kernel, {arguments.tiles}, &arguments);
}

void Launcher::start(cu::Stream stream, const BuiltinOp& kernel, Grid grid, void* arguments) {
  const int64_t blocks = std::min(grid.x, kMostBlocksPerMultiprocessor * multiprocessors_);
  cu::api().cuLaunchKernel(modules_.load({kernel.op, kernel.dtype, kernel.input_dtype}), blocks,
                           grid.y, 1, kThreads, 1, 1, 0, stream, &arguments, nullptr);
}

}  // namespace devhal::detail::cuda
