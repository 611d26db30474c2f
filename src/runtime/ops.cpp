#include "runtime/ops.h"

#include "runtime/blocks.h"
#include "runtime/op_cache.h"
#include "stream/gaps.h"
#include "stream/submit.h"

namespace devhal::detail {
namespace {

/// Whether an op takes ten microseconds or more on a fast GPU, so that a marker adds little.
bool runs_long(const BuiltinOp& op) {
  const double steps = static_cast<double>(op.steps()) * static_cast<double>(op.m * op.n) *
                       static_cast<double>(op.k);
  return steps >= (op.op == Op::matmul ? 0x1p27 : 0x1p21);
}

[[gnu::noinline]] void launch_on_device(Issuer& issuer, Workspace workspace, const BuiltinOp& op) {
  issuer.device().with_room([&] {
    workspace.bytes != 0 ? issuer.queue().launch_in(workspace, op) : issuer.queue().launch(op);
  });
}

template <class OpOrReference>
struct OpWork {
  static constexpr WorkKind kKind = WorkKind::op;
  void give(Issuer& issuer, std::uint64_t /*seq*/) const {
    issuer.synchronous() ? issuer.queue().launch(op) : launch_on_device(issuer, workspace, op);
  }
  void run(Issuer& issuer, std::uint64_t seq) const {
    give(issuer, seq);
    if (!issuer.synchronous() && !issuer.borrowed()) issuer.note_op(seq, runs_long(op));
  }
  void visit_addresses(const std::function<void(Address&)>& visit) {
    for (Address* address : {&op.out, &op.in[0], &op.in[1], &workspace.address}) visit(*address);
  }
  Layouts layouts() const { return layouts_of(op); }

  OpOrReference op;
  Workspace workspace = {};
};

/// A tiny op is issued at once, and a copy of it would add a twentieth to its time.
struct OpCall : OpWork<const BuiltinOp&> {
  using Kept = OpWork<BuiltinOp>;
  operator Kept() const { return {op, workspace}; }  // NOLINT(google-explicit-constructor)
};

/// The same threshold as an op's, by the size of the grid or of a tensor.
bool runs_long(const KernelLaunch& launch) {
  return launch.count >= (1 << 21) ||
         std::ranges::any_of(launch.arguments,
                             [](const KernelArgument& each) { return each.bytes >= (8U << 20); });
}

template <class Launch, class Operands>
struct KernelWork {
  static constexpr WorkKind kKind = WorkKind::op;
  void give(Issuer& issuer, std::uint64_t /*seq*/) const {
    if (!issuer.gaps.empty()) [[unlikely]] {
      KernelLaunch checked = launch;
      checked.gaps = issuer.gaps;
      return issuer.queue().launch_kernel(checked);
    }
    if (issuer.synchronous()) return issuer.queue().launch_kernel(launch);
    issuer.device().with_room([&] { issuer.queue().launch_kernel(launch); });
  }
  void run(Issuer& issuer, std::uint64_t seq) const {
    give(issuer, seq);
    if (!issuer.synchronous() && !issuer.borrowed()) issuer.note_op(seq, runs_long(launch));
  }
  void visit_addresses(const std::function<void(Address&)>& visit) {
    for (KernelArgument& argument : launch.arguments) {
      if (argument.bytes != 0) visit(argument.address);
    }
  }
  Layouts layouts() const { return operands.unpack(); }

  Launch launch;
  Operands operands;
};

struct KernelCall : KernelWork<const KernelLaunch&, const PackedLayouts&> {
  using Kept = KernelWork<KernelLaunch, PackedLayouts>;
  operator Kept() const { return {launch, operands}; }  // NOLINT(google-explicit-constructor)
};

OpKey workspace_key(Device device, const BuiltinOp& op) {
  OpKey key(OpKey::Kind::workspace);
  const auto pack = [&](auto... bytes) {
    std::uint64_t word = 0;
    ((word = word << 8 | static_cast<std::uint8_t>(bytes)), ...);
    key.add(static_cast<std::int64_t>(word));
  };
  static_assert(Planner::kAlignment == 256);
  const auto [a, b] = op.in;
  key.add(device.id());
  pack(device.type(), op.op, op.dtype, op.input_dtype, op.transpose_a, op.transpose_b,
       op.immediate_input, op.may_round_inputs);
  pack(a.flat(), b.flat(), op.out.flat(), a == b, a == op.out, b == op.out);
  for (const std::int64_t extent : {op.m, op.n, op.k}) key.add(extent);
  for (const Axis& axis : op.axes) {
    for (const std::int64_t word : {axis.extent, axis.stride[0], axis.stride[1]}) key.add(word);
  }
  return key;
}

[[gnu::noinline]] std::size_t workspace_bytes(DeviceState& device, Planner& planner,
                                              const BuiltinOp& op) {
  const OpKey key = workspace_key(device.device(), op);
  OpPlan plan;
  if (find_plan(key, plan)) return plan.workspace_bytes;
  plan.workspace_bytes = device.call_driver([&] { return planner.workspace_bytes(op); });
  keep_plan(key, plan);
  return plan.workspace_bytes;
}

/// The block is freed at once, and the pool keeps it from other streams until the op is done.
[[gnu::noinline]] void submit_with_workspace(StreamState& stream, const char* name, Uses uses,
                                             Dispatch dispatch, const BuiltinOp& op,
                                             std::size_t bytes) {
  const BlockRef block = allocate(stream.device(), bytes, stream, Readiness::in_order);
  UseList all(uses.begin(), uses.end());
  all.push_back(make_use(block.get(), 0, bytes, Access::write));
  stream.submit(Command{name, all, OpCall{{op, {block.get()->address, bytes}}}, dispatch});
}

}  // namespace

void submit_op(StreamState& stream, const char* name, Uses uses, const BuiltinOp& op) {
  Backend& backend = stream.device().backend();
  const Dispatch dispatch = direct_if(backend.is_quick(op));
  if (Planner* planner = backend.planner()) [[unlikely]] {
    if (const std::size_t bytes = workspace_bytes(stream.device(), *planner, op)) {
      return submit_with_workspace(stream, name, uses, dispatch, op, bytes);
    }
  }
  stream.submit(Command{name, uses, OpCall{{op}}, dispatch});
}

void submit_kernel(StreamState& stream, const char* name, Uses uses, const KernelLaunch& launch,
                   const PackedLayouts& layouts) {
  if (std::ranges::any_of(uses, &Use::partial)) [[unlikely]] {
    if (Gaps gaps = prepare_gaps(stream, name, uses); !gaps.empty()) {
      stream.submit(Command{name, uses,
                            WithGaps<KernelCall::Kept>{{launch, layouts}, std::move(gaps)},
                            Dispatch::stream_thread});
      return;
    }
  }
  stream.submit(Command{name, uses, KernelCall{{launch, layouts}},
                        direct_if(stream.device().backend().is_quick_kernel(launch))});
}

}  // namespace devhal::detail
