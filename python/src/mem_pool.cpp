#include "devhal/mem_pool.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "arguments.h"
#include "devhal/detail/frontend.h"
#include "selection.h"

namespace devhal::python {

using namespace nb::literals;

void bind_mem_pool(nb::module_& module) {
  nb::class_<PluggableAllocator>(module, "Allocator", "What a `devhal.PluggableAllocator` holds.")
      .def(
          "__init__",
          [](PluggableAllocator* self, const nb::bytes& path, const std::string& alloc_name,
             const std::string& free_name) {
            new (self) PluggableAllocator({path.c_str(), path.size()}, alloc_name, free_name);
          },
          "path"_a, "alloc_fn_name"_a, "free_fn_name"_a,
          "Load the library, and find its functions.")
      .def_prop_ro(
          "allocate",
          [](const PluggableAllocator& self) {
            return reinterpret_cast<std::uintptr_t>(self.allocate);
          },
          "The function's address.")
      .def_prop_ro(
          "free",
          [](const PluggableAllocator& self) {
            return reinterpret_cast<std::uintptr_t>(self.free);
          },
          "The function's address.");

  module.def(
      "parse_size",
      [](const std::string& what, const std::string& text) {
        return detail::parse_size(what, text);
      },
      "what"_a, "text"_a, "The bytes in text such as '512MiB'. An error begins with `what`.");

  nb::class_<MemPool>(module, "Pool", "What a `devhal.MemPool` holds.")
      .def(
          "__init__",
          [](MemPool* self, std::optional<PluggableAllocator> allocator, std::string name,
             std::optional<std::size_t> limit) {
            new (self) MemPool({allocator, std::move(name), limit});
          },
          "allocator"_a.none(), "name"_a, "limit"_a.none(), "One with no tensors yet.")
      .def_prop_ro("name", &MemPool::name, "For messages and snapshots.")
      .def_prop_ro("is_asleep", &MemPool::is_asleep, "From a sleep until a wake.")
      .def("memory_stats", &MemPool::memory_stats, "Its own statistics.")
      .def("reset_peaks", &MemPool::reset_peaks, "Set the peaks to the current values.")
      .def(
          "sleep",
          [](const MemPool& self, BoolArg keep) { self.sleep(as_bool("sleep", "keep", keep)); },
          "keep"_a.none(), "Give up its pages.")
      .def("wake", &MemPool::wake, "Map new ones.")
      .def(
          "enter", [](const MemPool& self, nb::handle owner) { enter_block(owner, self); },
          "owner"_a, "Select it, until `leave_block(owner)`.");
}

}  // namespace devhal::python
