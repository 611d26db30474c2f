#pragma once

#include "core/builtin_op.h"
#include "stream/stream_state.h"

// The kinds of built-in work that a stream runs. `op` names the user's call, and lives for ever.

namespace devhal::detail {

inline Dispatch direct_if(bool quick) {
  return quick ? Dispatch::direct_if_idle : Dispatch::stream_thread;
}

/// Follows the submission of a kernel or a copy. The owner of a borrowed stream may then queue
/// work on it, wait for it or destroy it, so this waits until nothing is held back.
inline void hand_over(StreamState& stream, Point point) {
  if (!stream.hands_over()) [[likely]]
    return;
  Wait wait(Wait::Kind::spinning, {}, "a borrowed stream");
  stream.wait_issued(point.seq, wait);
}

/// `uses` are the inputs that are in memory, then the output. Throws DeviceError, with nothing
/// queued, if the device lacks the kernel.
void submit_kernel(StreamState& stream, const char* op, Uses uses, const BuiltinOp& kernel);

/// The two have the same size and do not overlap. Each is in host memory or belongs to the
/// stream's driver.
void submit_copy(StreamState& stream, const char* op, const Use& to, const Use& from);

/// Copies bytes to the caller's memory, in the stream's order, and waits for that.
void read_to_host(StreamState& stream, const char* op, const Use& from, void* to);

/// Waits for every queued use of some bytes, on no stream. Throws if they are poisoned.
void finish_uses(const char* op, const Use& read);

/// Gives the driver all that `uses` must run after, so that the caller's own work can follow on
/// the native queue. With a synchronous driver, all that is then complete. Throws if bytes that
/// are read are poisoned. The race checker is told only of the wait, and only if given a `mark`.
void begin_access(StreamState& stream, const char* op, Uses uses, const races::Mark& mark = {});
/// Lets the calling thread use host memory, in the order of a CPU stream.
void access_on_host(StreamState& stream, const char* op, Uses uses);
/// Makes other streams' later uses run after the caller's native work.
/// If that `failed`, what it should have written is poisoned.
void end_access(StreamState& stream, const char* op, Uses uses, bool failed,
                trace::Ticks began = 0);

}  // namespace devhal::detail
