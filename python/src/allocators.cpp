// What `install_allocator` needs of the library.

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "devhal/detail/gpu_heap.h"
#include "devhal/detail/torch.h"

namespace devhal::python {

using namespace nb::literals;

void bind_allocators(nb::module_& module) {
  module.def("check_torch", detail::torch::check,
             "Raise ValueError unless the PyTorch that is loaded can be served.");
  module.def("serve_torch_cpu", detail::torch::serve_cpu,
             "Put PyTorch's new CPU tensors into the pool, from now on.");
  module.def(
      "torch_cuda_functions",
      [] {
        const auto ours = detail::torch::cuda_functions();
        return std::map<std::string, std::uintptr_t>{{"alloc", ours.alloc},
                                                     {"free", ours.free},
                                                     {"record_stream", ours.record_stream},
                                                     {"reset", ours.reset},
                                                     {"memory_fraction", ours.memory_fraction}};
      },
      "The addresses of the functions for PyTorch's CUDAPluggableAllocator.");
  module.def(
      "gpu_allocate",
      [](std::size_t bytes, int gpu, std::uintptr_t stream) {
        return reinterpret_cast<std::uintptr_t>(detail::gpu_heap::allocate(bytes, gpu, stream));
      },
      "nbytes"_a, "gpu"_a, "stream"_a, "The address of memory for work on a cudaStream_t.");
  module.def(
      "gpu_free",
      [](std::uintptr_t address, int /*gpu*/) {
        detail::gpu_heap::free(reinterpret_cast<void*>(address));
      },
      "address"_a, "gpu"_a, "Free that memory, after the work so far on its stream.");
}

}  // namespace devhal::python
