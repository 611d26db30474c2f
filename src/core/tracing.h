#pragma once

#include <atomic>

namespace devhal::detail {

inline constinit std::atomic<bool> trace_is_on{false};

/// Whether a timeline is being recorded. This test is all that tracing costs while it is not.
inline bool tracing() { return trace_is_on.load(std::memory_order_relaxed); }

}  // namespace devhal::detail
