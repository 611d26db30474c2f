#pragma once

#include <cstdint>
#include <initializer_list>

#include "bindings.h"

namespace devhal::python {

/// See `Frontend::running_task`.
std::uintptr_t running_task() noexcept;

/// Tells the running task's Graph of references that its work now owns, so that the garbage
/// collector can free a function which refers back to that graph.
void note_captured(std::initializer_list<PyObject*> objects);

}  // namespace devhal::python
