#pragma once

#include "bindings.h"
#include "devhal/mem_pool.h"
#include "devhal/stream.h"

// The device, streams and MemPool that each task has selected, which a context variable holds. All
// of this is under the GIL, but for `selected_mem_pool`.

namespace devhal::python {

void make_selection_variable();

// Each is null if the running task has made no such choice, or this thread does not hold the GIL.
const Device* selected_device() noexcept;
const Stream* selected_stream(const Device& device) noexcept;

/// See `Frontend`.
const MemPool* selected_mem_pool(bool foreign) noexcept;

/// Lasts until the end of the innermost block that chose a stream of that device.
void select_stream(const Stream& stream);

/// `__enter__` of `owner`. `stream` may be null.
void enter_block(nb::handle owner, Device device, const Stream* stream);
void enter_block(nb::handle owner, const MemPool& pool);
/// Its `__exit__`. In the task that entered, tasks that were started in the block keep its choice.
/// From anywhere else, it ends for them all.
void leave_block(nb::handle owner, const nb::args& exception);

}  // namespace devhal::python
