// Submitting built-in kernels, with the workspaces that their drivers ask for.

#include "runtime/internals.h"
#include "stream/op_cache.h"
#include "stream/submit.h"
#include "stream/work.h"

namespace devhal::detail {
namespace {

/// Whether a kernel takes ten microseconds or more on a fast GPU, so that a marker adds little.
bool runs_long(const BuiltinOp& kernel) {
  const double steps = static_cast<double>(kernel.steps()) *
                       static_cast<double>(kernel.m * kernel.n) * static_cast<double>(kernel.k);
  return steps >= (kernel.op == Op::matmul ? 0x1p27 : 0x1p21);
}

[[gnu::noinline]] void launch_on_device(StreamState& stream, std::uint64_t seq, Workspace workspace,
                                        const BuiltinOp& kernel) {
  stream.device().with_room([&] {
    workspace.bytes != 0 ? stream.queue().launch_in(workspace, kernel)
                         : stream.queue().launch(kernel);
  });
  if (!stream.borrowed()) stream.note_kernel(seq, runs_long(kernel));
}

struct KernelCall {
  void operator()(StreamState& stream, std::uint64_t seq) const {
    stream.synchronous() ? stream.queue().launch(kernel)
                         : launch_on_device(stream, seq, {}, kernel);
  }
  Layouts layouts() const { return layouts_of(kernel); }

  BuiltinOp kernel;
};

/// The two do not fit a stream's slot, and are slow to launch anyway.
struct WorkspaceCall {
  struct Arguments {
    Workspace workspace;
    BuiltinOp kernel;
  };

  void operator()(StreamState& stream, std::uint64_t seq) const {
    launch_on_device(stream, seq, arguments->workspace, arguments->kernel);
  }
  Layouts layouts() const { return layouts_of(arguments->kernel); }

  std::unique_ptr<Arguments> arguments;
};

OpKey workspace_key(Device device, const BuiltinOp& kernel) {
  OpKey key(OpKey::Kind::workspace);
  const auto pack = [&](auto... bytes) {
    std::uint64_t word = 0;
    ((word = word << 8 | static_cast<std::uint8_t>(bytes)), ...);
    key.add(static_cast<std::int64_t>(word));
  };
  static_assert(Planner::kAlignment == 256);
  const auto [a, b] = kernel.in;
  key.add(device.id());
  pack(device.type(), kernel.op, kernel.dtype, kernel.input_dtype, kernel.transpose_a,
       kernel.transpose_b, kernel.immediate_input);
  pack(a.flat(), b.flat(), kernel.out.flat(), a == b, a == kernel.out, b == kernel.out);
  for (const std::int64_t extent : {kernel.m, kernel.n, kernel.k}) key.add(extent);
  for (const Axis& axis : kernel.axes) {
    for (const std::int64_t word : {axis.extent, axis.stride[0], axis.stride[1]}) key.add(word);
  }
  return key;
}

[[gnu::noinline]] std::size_t workspace_bytes(DeviceState& device, Planner& planner,
                                              const BuiltinOp& kernel) {
  const OpKey key = workspace_key(device.device(), kernel);
  OpPlan plan;
  if (find_plan(key, plan)) return plan.workspace_bytes;
  plan.workspace_bytes = device.call_driver([&] { return planner.workspace_bytes(kernel); });
  keep_plan(key, plan);
  return plan.workspace_bytes;
}

/// The block is freed at once, and the pool keeps it from other streams until the kernel is done.
[[gnu::noinline]] void submit_with_workspace(StreamState& stream, const char* op, Uses uses,
                                             Dispatch dispatch, const BuiltinOp& kernel,
                                             std::size_t bytes) {
  const BlockRef block = allocate(stream.device(), bytes, stream, Readiness::in_order);
  UseList all(uses.begin(), uses.end());
  all.push_back(make_use(block.get(), 0, bytes, Access::write));
  WorkspaceCall call{std::make_unique<WorkspaceCall::Arguments>()};
  *call.arguments = {{block.get()->address, bytes}, kernel};
  hand_over(stream, stream.submit(op, all, dispatch, std::move(call)));
}

}  // namespace

void submit_kernel(StreamState& stream, const char* op, Uses uses, const BuiltinOp& kernel) {
  races::check(stream, op, uses);
  Backend& backend = stream.device().backend();
  const Dispatch dispatch = direct_if(backend.is_quick(kernel));
  if (Planner* planner = backend.planner()) [[unlikely]] {
    if (const std::size_t bytes = workspace_bytes(stream.device(), *planner, kernel)) {
      return submit_with_workspace(stream, op, uses, dispatch, kernel, bytes);
    }
  }
  hand_over(stream, stream.submit(op, uses, dispatch, KernelCall{kernel}));
}

}  // namespace devhal::detail
