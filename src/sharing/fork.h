#pragma once

namespace devhal::detail {

/// Lets go of what was held for forked children that could not become members of a ledger, and
/// have ended. The caller does not hold the mutex.
void release_for_ended_children();

}  // namespace devhal::detail
