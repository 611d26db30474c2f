#pragma once

#include "core/allocation.h"

namespace devhal::detail {

/// Gives up a reference to a block that has `Holds`, and puts the block in the backlog if only
/// those are left.
void drop_beside_holds(Allocation& block) noexcept;

}  // namespace devhal::detail
