#pragma once

namespace devhal::detail {

/// If this process adopts orphans, starts a thread that collects the keepers among them when they
/// end. The library also does this as it loads, and after each fork.
void reap_adopted_keepers() noexcept;

}  // namespace devhal::detail
