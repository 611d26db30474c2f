#pragma once

#include "stream/host_wait.h"
#include "stream/stream_state.h"

// Commands that move bytes or only take a place in the order. `op` names the user's call, and lives
// for ever.

namespace devhal::detail {

/// The two have the same size and do not overlap. Each is in host memory or belongs to the
/// stream's driver.
void submit_copy(StreamState& stream, const char* op, const Use& to, const Use& from);

/// Copies bytes to the caller's memory, in the stream's order, and waits for that.
void read_to_host(StreamState& stream, const char* op, const Use& from, void* to);

/// Waits for every queued use of some bytes, on no stream. Throws if they are poisoned.
void finish_uses(const char* op, const Use& read);

/// The host memory that some work writes, which a fault of its device would leave unfinished.
std::vector<Use> host_writes_in(Uses uses);

/// Makes the stream's later work run after the uses that conflict with these.
Point submit_order(StreamState& stream, const char* op, Uses uses, Actor actor);

/// Gives the driver all that `uses` must run after, so that the caller's own work can follow on
/// the native queue. With a synchronous driver, all that is then complete. Throws if bytes that
/// are read are poisoned. With `Actor::host`, observers see a wait for the stream.
void begin_access(StreamState& stream, const char* op, Uses uses, Actor actor);
/// Makes other streams' later uses run after the caller's native work.
void end_access(StreamState& stream, const char* op, Uses uses, Actor actor, Ticks began = 0);
/// In the stream's order, poisons what `uses` writes or, with a null failure, clears that.
void submit_poison(StreamState& stream, const char* op, Uses uses, FailurePtr failure);
/// Poisons what the work of an access should have written.
void fail_access(StreamState& stream, const char* op, Uses uses);

}  // namespace devhal::detail
