#pragma once

#include <functional>

#include "core/allocation.h"

namespace devhal::detail {

/// Takes the lock on shared memory, and makes the child a holder of every live host block, before
/// the parent can drop one.
void lock_shared_for_fork() noexcept;
void unlock_shared_in_parent() noexcept;
/// The child owns nothing: it keeps what it inherited as if it had received it.
void unlock_shared_in_child() noexcept;
/// For a child that has only one thread yet.
void visit_inherited_shared(const std::function<void(Allocation&)>& visit);

/// Lets go of what was held for children that got no seat, and have ended. The caller does not hold
/// the lock.
void release_guests();

}  // namespace devhal::detail
