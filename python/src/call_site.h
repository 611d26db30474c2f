#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "bindings.h"
#include "devhal/detail/interpreter.h"

// Where the running task is in the user's program. All need the GIL.

namespace devhal::python {

/// Up to `depth` of the running lines that are the user's own, in this thread or a waiting one.
detail::CallStack running_lines(std::size_t depth, PyThreadState* thread = nullptr);

/// What a trace calls a callable: its name, that of the function in a `partial`, or its class's.
std::string function_name(nb::handle callable);

/// The innermost `trace_range` that the task is in, or 0.
std::uint64_t running_range() noexcept;
void set_running_range(std::uint64_t range);

}  // namespace devhal::python
