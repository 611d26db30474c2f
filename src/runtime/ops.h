#pragma once

#include "core/builtin_op.h"
#include "core/kernel.h"
#include "stream/stream_state.h"

namespace devhal::detail {

/// Submits a built-in op under the `name` of the user's call. `uses` are the inputs that are in
/// memory, then the output. Throws DeviceError, with nothing queued, if the device lacks the op.
void submit_op(StreamState& stream, const char* name, Uses uses, const BuiltinOp& op);
/// Submits a user's kernel. There is a layout for each use.
void submit_kernel(StreamState& stream, const char* name, Uses uses, const KernelLaunch& launch,
                   const PackedLayouts& layouts);

}  // namespace devhal::detail
