#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "devhal/detail/frontend.h"
#include "devhal/detail/site_folders.h"
#include "devhal/error.h"
#include "devhal/memory.h"
#include "interpreter.h"
#include "selection.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

Device make_context(nb::handle type, nb::handle id) {
  if (nb::isinstance<Device>(type)) return as_device("Context", type);
  const std::string name = as_text("Context", "device_type", type);
  if (name.find_first_of(":(") != std::string::npos) {
    throw ValueError("Context: give the id apart from the type, as in Context('gpu', 1)");
  }
  return {Device::parse(name).type(), as_int("Context", "device_id", id)};
}

void bind_context(nb::module_& module) {
  nb::class_<Device>(module, "Context",
                     "Names a device, and selects it in a `with` block for this thread or task.\n\n"
                     "Making or selecting one opens nothing and does not check that it exists.")
      .def(
          "__init__",
          [](Device* self, DeviceArg type, IntArg id) {
            new (self) Device(make_context(type, id));
          },
          "device_type"_a, "device_id"_a = 0)
      .def_prop_ro("device_type", &Device::type_name, "Such as 'cpu', 'gpu' or 'cpu_pinned'.")
      .def_prop_ro(
          "device_typeid", [](Device self) { return static_cast<int>(self.type()); },
          "MXNet's number for the type.")
      .def_prop_ro("device_id", &Device::id, "The device's number among those of its type.")
      .def(
          "empty_cache", [](Device self) { empty_cache(self); },
          "Return the device's idle memory to the system.")
      .def("__enter__",
           [](nb::handle_t<Device> self) {
             const Device device = as_device("Context", self);
             change_selection(
                 [&](detail::Selection& selection) { selection.enter(self.ptr(), device); });
             return self;
           })
      .def("__exit__", leave_block)
      .def(
          "__eq__",
          [](Device self, nb::handle other) {
            return nb::isinstance<Device>(other) && self == as_device("==", other);
          },
          "other"_a.none())
      .def("__hash__",
           [](Device self) { return std::int64_t{self.id()} * 16 + static_cast<int>(self.type()); })
      .def("__reduce__",
           [](Device self) {
             return nb::make_tuple(nb::type<Device>(), nb::make_tuple(self.type_name(), self.id()));
           })
      .def("__repr__", [](Device self) {
        return std::string(self.type_name()) + "(" + std::to_string(self.id()) + ")";
      });
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_context(module);

  nb::class_<DeviceProperties>(module, "Properties")
      .def_ro("name", &DeviceProperties::name)
      .def_ro("major", &DeviceProperties::major)
      .def_ro("minor", &DeviceProperties::minor)
      .def_ro("is_multi_gpu_board", &DeviceProperties::is_multi_gpu_board)
      .def_ro("is_integrated", &DeviceProperties::is_integrated)
      .def_ro("multi_processor_count", &DeviceProperties::multi_processor_count)
      .def_ro("total_memory", &DeviceProperties::total_memory)
      .def_ro("warp_size", &DeviceProperties::warp_size);

  module.def(
      "as_device", [](const char* call, DeviceArg device) { return as_device(call, device); },
      "call"_a, "device"_a.none());
  module.def(
      "from_target",
      [](const char* call, Annotated<"object"> target, Annotated<"object"> id) {
        const std::string name = as_text(call, "device_target", target);
        return Device::from_target(name, as_int(call, "device_id", id));
      },
      "call"_a, "target"_a.none(), "device_id"_a.none() = 0);
  module.def("target_of", &Device::target);
  module.def("first_devices", &detail::first_devices);
  module.def("set_device", &set_device);
  module.def("current_context", &current_device,
             "The innermost `with` block's device, else the one from set_device().");
  module.def("is_available", [](Device device) { return is_available(device.type()); });
  module.def("is_initialized", [](Device device) { return is_initialized(device.type()); });
  module.def("device_count", [](Device device) { return device_count(device.type()); });
  module.def("arch_list", [](Device device) { return arch_list(device.type()); });
  module.def("properties", &device_properties);
  module.def("set_site_folders", [](const std::vector<nb::bytes>& paths) {
    std::vector<std::string> folders;
    folders.reserve(paths.size());
    for (const nb::bytes& path : paths) folders.emplace_back(path.c_str(), path.size());
    detail::set_site_folders(std::move(folders));
  });
}

}  // namespace devhal::python
