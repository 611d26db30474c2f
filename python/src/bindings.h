#pragma once

#include <nanobind/nanobind.h>

namespace devhal::python {

namespace nb = nanobind;

void bind_errors(nb::module_& module);
void bind_interpreter(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_dtypes(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_sharing(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_mem_pool(nb::module_& module);
void bind_trace(nb::module_& module);
void bind_diagnostics(nb::module_& module);
void bind_allocators(nb::module_& module);
void bind_numpy_allocator(nb::module_& module);

}  // namespace devhal::python
