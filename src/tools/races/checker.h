#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/use.h"
#include "devhal/settings.h"

// The race checker. It follows the order that the user's own waits give, which does not depend on
// timing, beside the runtime's ordering, which goes on as ever. Call it with no lock held.

namespace devhal::detail {
class StreamState;
}

namespace devhal::detail::races {

class VectorClock;
struct Lane;

/// All that comes before some moment. Null while no device is checked.
using Mark = std::shared_ptr<const VectorClock>;

inline constinit std::atomic<bool> any_device_checked{false};
inline bool checking() { return any_device_checked.load(std::memory_order_relaxed); }

void set_hazards(DeviceState& device, Hazards hazards);

/// Who makes an access. The host may use what its own open `access` block has waited for.
enum class By : std::uint8_t { stream, host };

void check_slowly(StreamState& stream, const char* op, Uses uses, By by);
/// Notes work that is about to be submitted. If it races with earlier work, and the stream's device
/// is checked, throws RaceError instead.
inline void check(StreamState& stream, const char* op, Uses uses, By by = By::stream) {
  if (checking()) [[unlikely]]
    check_slowly(stream, op, uses, by);
}

Mark mark_slowly(StreamState& stream);
/// The end of a stream's work so far.
inline Mark mark(StreamState& stream) { return checking() ? mark_slowly(stream) : nullptr; }
/// The end of all work on a device so far.
Mark mark(const DeviceState& device);
/// The accesses that conflict with a use, for calls that wait for a tensor.
Mark mark(const Use& use);

void stream_waits(StreamState& stream, const Mark& mark);
/// Call it only when the wait has ended, and the mark is not null.
void host_has_waited(const Mark& mark);

/// Between the two, the calling thread does a CPU stream's work itself. That is no wait for later
/// calls, as it would be none on an accelerator.
void open_access(const void* owner, StreamState& stream);
void close_access(const void* owner) noexcept;

/// Says that a block is the runtime's own temporary, which it may pass between streams.
void trust(const Use& use);
/// Says that imported addresses may come to hold other data.
void forget(const Use& use);
/// Says that a stream which has a lane was dropped.
void leave(StreamState& stream) noexcept;

}  // namespace devhal::detail::races
