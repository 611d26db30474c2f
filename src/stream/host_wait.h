#pragma once

#include "core/observer.h"
#include "stream/progress.h"

// The user's waits, which report failures.

namespace devhal::detail {

/// The end of a stream's work so far, for observers.
inline Moment moment_of(Timeline& stream) { return take_moment(&Observer::mark_stream, stream); }

/// Waits for a point on behalf of the user's `action`, and reports the failures that it covers.
/// Observers learn of the wait if it is given the point's `moment`.
void host_wait(const char* action, Point point, const Moment& moment = {}, Timeout timeout = {},
               Wait::Kind kind = Wait::Kind::spinning);

// The two halves of that, without the report, for a wait on several points.
/// Throws TimeoutError.
void wait_or_time_out(const char* action, Point point, Wait& wait);
/// Tells observers, and frees what the completed work has kept.
void finish_wait(const Moment& moment);

}  // namespace devhal::detail
