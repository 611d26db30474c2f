#include "drivers/opencl/blas.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <set>

#include "drivers/common/signals.h"
#include "drivers/opencl/api/clblast.h"
#include "drivers/opencl/memory.h"
#include "drivers/opencl/sub_buffers.h"
#include "drivers/opencl/walk.h"

namespace devhal::detail::opencl::blas {
namespace {

/// CLBlast's kernels count elements in an `int`, and it does not check.
constexpr std::int64_t kReach = INT32_MAX;

// Its first calls race to fill its caches, and the loser fails. A product finds in them all that
// its plan needed, so a plan need not wait while another product compiles.
constinit std::mutex planning;
constinit std::mutex multiplying;

struct Layout {
  explicit Layout(const BuiltinOp& kernel)
      : a(kernel.transpose_a ? clblast::Transpose::yes : clblast::Transpose::no),
        b(kernel.transpose_b ? clblast::Transpose::yes : clblast::Transpose::no),
        a_row(kernel.transpose_a ? kernel.m : kernel.k),
        b_row(kernel.transpose_b ? kernel.k : kernel.n) {}

  clblast::Transpose a, b;
  cl::Size a_row, b_row;
};

bool within_reach(const BuiltinOp& kernel) {
  return std::max({position(kernel.in[0], kernel.dtype) + input_span(kernel, 0),
                   position(kernel.in[1], kernel.dtype) + input_span(kernel, 1),
                   position(kernel.out, kernel.dtype) + output_span(kernel)}) <= kReach;
}

}  // namespace

bool suits(const BuiltinOp& kernel) {
  // It pads thin matrices to whole tiles, and small ones would not repay its compilation.
  constexpr std::int64_t kThinnest = 32;
  constexpr double kFewestProducts = 256.0 * 256 * 256;
  const double products = static_cast<double>(kernel.m * kernel.n) * static_cast<double>(kernel.k);
  return kernel.op == Op::matmul && kernel.dtype >= DType::float32 &&
         std::min({kernel.m, kernel.n, kernel.k}) >= kThinnest && products >= kFewestProducts;
}

std::size_t workspace_bytes(const Context& context, const BuiltinOp& kernel) {
  const cl::Calls cl;
  const clblast::Api* api = clblast::api();
  if (api == nullptr) return 0;
  const Layout layout(kernel);
  cl::Queue queue = context.service_queue();
  cl::Size bytes = 0;
  constexpr cl::Size kAnyOffset = 1;  // It copies each matrix that does not start its buffer.
  const std::lock_guard lock(planning);
  (kernel.dtype == DType::float32 ? api->CLBlastSGemmTempBufferSize
                                  : api->CLBlastDGemmTempBufferSize)(
      clblast::Layout::row_major, layout.a, layout.b, kernel.m, kernel.n, kernel.k, kAnyOffset,
      layout.a_row, kAnyOffset, layout.b_row, kAnyOffset, kernel.n, &queue, &bytes);
  const std::size_t aligned = bytes + 2 * context.device().base_alignment;
  const bool fits =
      aligned <= context.device().largest_buffer && aligned / itemsize(kernel.dtype) <= kReach;
  return fits ? aligned : 0;
}

bool multiply(DeviceMemory& memory, cl::Queue queue, Workspace workspace, BuiltinOp kernel,
              const OnCommand& queued) {
  const Context& context = memory.context();
  // CLBlast takes no offset into its scratch memory, so that must start a sub-buffer of its own.
  const std::size_t alignment = context.device().base_alignment;
  const std::size_t skipped = -workspace.address.offset % alignment;
  Workspace scratch{workspace.address + skipped,
                    (workspace.bytes - skipped) / alignment * alignment};
  const SubBuffers sub_buffers(memory, kernel, scratch);
  if (!within_reach(kernel)) return false;

  const Layout layout(kernel);
  const auto each_batch = [&](const auto& gemm) {
    for_each_step(kernel, kernel.axes, [&](std::int64_t step, std::array<std::int64_t, 2> in) {
      queued(Event::of(queue, [&](const cl::Calls& /*cl*/, cl::Event* made) {
        const std::lock_guard lock(multiplying);
        static auto& compiled = *new std::set<std::pair<int, DType>>;
        std::optional<SignalGuard> signals;
        if (!compiled.contains({context.id(), kernel.dtype}))
          signals.emplace(context.driver_code());
        gemm(clblast::Layout::row_major, layout.a, layout.b, kernel.m, kernel.n, kernel.k, 1,
             buffer_of(kernel.in[0]), in[0], layout.a_row, buffer_of(kernel.in[1]), in[1],
             layout.b_row, 0, buffer_of(kernel.out),
             position(kernel.out, kernel.dtype) + step * kernel.m * kernel.n, kernel.n, &queue,
             made, buffer_of(scratch.address));
        compiled.emplace(context.id(), kernel.dtype);
      }));
    });
  };
  kernel.dtype == DType::float32 ? each_batch(clblast::api()->CLBlastSgemmWithTempBuffer)
                                 : each_batch(clblast::api()->CLBlastDgemmWithTempBuffer);
  return true;
}

}  // namespace devhal::detail::opencl::blas
