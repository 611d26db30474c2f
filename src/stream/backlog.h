#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "core/point.h"
#include "devhal/device.h"

// The backlog: the process's account of memory that its owner has dropped, but that queued work
// keeps from being freed. A pool's pending blocks are the same thing seen from inside a pool, and
// the two share one bound. Any thread may call.

namespace devhal::detail {

/// Counts `bytes` until `points` (not none) are complete, and then runs `action`, if there is one,
/// under no lock. The thread that does so is one that waits or, failing that, a background thread
/// which lives while there are actions. A forked child runs none of its parent's. Never blocks.
void when_complete(const Clock& points, std::size_t bytes, std::function<void()> action = {});

/// Whether there are actions, and the background thread could not be started.
bool backlog_lacks_thread();
std::size_t backlog_bytes();
std::size_t backlog_items();
/// Counts the items that have ended.
std::uint64_t backlog_progress();

// Call the rest with no lock held.

/// Ends the items whose points are complete.
void collect_backlog() noexcept;
/// Waits, on behalf of the user's `action`, until the progress is beyond `seen`. Returns false if
/// there is nothing to wait for, time runs out, or this thread may not wait.
bool await_backlog(const char* action, std::uint64_t seen, Timeout timeout = {});

/// For the end of the process: no background thread will begin another action.
void stop_backlog_thread() noexcept;
/// Whether the background thread is running actions. If not, and it is stopped, it never will.
bool backlog_thread_is_busy() noexcept;

}  // namespace devhal::detail
