#pragma once

namespace devhal::detail {

/// Lets go of what was held for children that got no seat, and have ended. The caller does not hold
/// the lock.
void release_guests();

}  // namespace devhal::detail
