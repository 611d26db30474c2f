#include "drivers/opencl/sub_buffers.h"

#include <algorithm>

#include "drivers/opencl/walk.h"

namespace devhal::detail::opencl {

SubBuffers::SubBuffers(DeviceMemory& memory, BuiltinOp& kernel, Workspace& workspace) {
  const auto operand = [](Address& address, std::size_t bytes) {
    return Operand{&address, address.offset, address.offset + bytes};
  };
  Operands operands;
  for (int i = 0; i < input_count(kernel.op); ++i) {
    if (i == kernel.immediate_input) continue;
    operands.push_back(operand(kernel.in[i], input_span(kernel, i) * itemsize(kernel.input_dtype)));
  }
  operands.push_back(operand(kernel.out, output_span(kernel) * itemsize(kernel.dtype)));
  if (workspace.bytes != 0) operands.push_back(operand(workspace.address, workspace.bytes));
  create(memory, std::move(operands));
}

SubBuffers::SubBuffers(DeviceMemory& memory, KernelLaunch& launch) {
  Operands operands;
  for (auto& [address, bytes] : launch.arguments) {
    if (bytes != 0) operands.push_back({&address, address.offset, address.offset + bytes});
  }
  create(memory, std::move(operands));
}

SubBuffers::SubBuffers(DeviceMemory& memory, CopyEnd& to, CopyEnd& from, std::size_t bytes) {
  const auto operand = [&](CopyEnd& end) {
    if (end.kind != CopyEnd::Kind::device) return Operand();
    return Operand{&end.address, end.address.offset, end.address.offset + bytes};
  };
  create(memory, {operand(to), operand(from)});
}

void SubBuffers::create(DeviceMemory& memory, Operands operands) {
  const std::size_t alignment = memory.context().device().base_alignment;
  for (Operand& operand : operands) operand.begin -= operand.begin % alignment;
  const auto handle = [](const Operand& operand) {
    return operand.address != nullptr ? operand.address->handle : 0;
  };
  std::ranges::sort(operands, {},
                    [&](const Operand& each) { return std::pair(handle(each), each.begin); });

  owned_.reserve(operands.size());
  for (std::size_t first = 0, next = 1; first < operands.size(); first = next++) {
    auto [address, begin, end] = operands[first];
    if (address == nullptr) continue;
    for (; next < operands.size() && handle(operands[next]) == address->handle &&
           operands[next].begin < end;
         ++next) {
      end = std::max(end, operands[next].end);
    }
    owned_.push_back(memory.sub_buffer(buffer_of(*address), {begin, end - begin}));
    for (std::size_t i = first; i < next; ++i) {
      Address& rewritten = *operands[i].address;
      rewritten = address_of(owned_.back().get()) + (rewritten.offset - begin);
    }
  }
}

}  // namespace devhal::detail::opencl
