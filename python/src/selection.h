#pragma once

#include <functional>

#include "bindings.h"
#include "devhal/detail/frontend.h"

// The device and streams that each task has selected, which a context variable holds.

namespace devhal::python {

void make_selection_variable();
/// Null if the running task has selected nothing, or this thread does not hold the GIL.
const detail::Selection* task_selection() noexcept;

/// Changes the running task's selection, leaving that of the tasks which share it.
void change_selection(const std::function<void(detail::Selection&)>& change);
/// `__exit__` for the objects that enter a selection.
void leave_block(nb::handle self, const nb::args& exception);

}  // namespace devhal::python
