#pragma once

#include <atomic>
#include <functional>

#include "core/use.h"
#include "stream/failures.h"

// The bytes that failed work should have written. Work consults this when it runs, so the table
// follows stream order.

namespace devhal::detail {

inline std::atomic<bool> poison_exists{false};

/// False in a program without failures, which then pays for nothing else here.
inline bool any_poison() { return poison_exists.load(std::memory_order_acquire); }

/// The failure behind some byte that `uses` reads, or null.
FailurePtr find_poison(Uses uses);
/// Poisons the bytes that `uses` writes or, with a null failure, clears them.
void set_poison(Uses uses, const FailurePtr& failure);
/// Clears what one failure has poisoned of some bytes.
void cure_poison(const Use& use, const FailurePtr& failure);

/// In the child of a fork: counts any use of an inherited device's memory as a read of poison.
void poison_inherited_devices();

/// Now and then, forgets the freed blocks that no queued work can read any more. `watch` returns a
/// test of whether all work so far has been issued. Each call does a constant share of that.
void sweep_poison(std::function<bool()> (*watch)());

}  // namespace devhal::detail
