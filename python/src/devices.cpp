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

/// The device that text or a Context names, with the id that the caller may have given beside it.
Device with_id(const char* call, Device device, bool has_id, nb::handle id) {
  if (id.is_none()) return device;
  const Device numbered(device.type(), as_int(call, "device_id", id));
  if (!has_id || numbered == device) return numbered;
  throw ValueError(std::string(call) + ": " + device.str() + " and the device_id " +
                   std::to_string(numbered.id()) + " disagree; give the id once");
}

/// "gpu:1" and gpu(1) have one; "gpu" has not.
bool has_id(nb::handle device) {
  return !PyUnicode_Check(device.ptr()) ||
         as_text("Context", "device_type", device).find_first_of(":(") != std::string::npos;
}

Device make_context(nb::handle type, nb::handle id) {
  if (nb::isinstance<Device>(type)) return as_device("Context", type);  // MXNet ignores the id.
  const Device device = Device::parse(as_text("Context", "device_type", type));
  return with_id("Context", device, has_id(type), id);
}

Device from_target(const char* call, Annotated<"object"> target, Annotated<"object"> id) {
  if (nb::isinstance<Device>(target)) return with_id(call, as_device(call, target), true, id);
  const std::string text = as_text(call, "device_target", target);
  Device device;
  try {
    device = Device::parse(text);
  } catch (const ValueError&) {
    if (has_id(target)) throw;
    device = Device::from_target(text);  // Its error lists the targets.
  }
  return with_id(call, device, has_id(target), id);
}

/// A subclass is rebuilt without its own `__init__`, whose arguments are unknown.
nb::tuple reduce(nb::handle_t<Device> self) {
  const Device device = as_device("pickle", self);
  const nb::handle base = nb::type<Device>();
  const nb::object state = invoke(nb::module_::import_("devhal._pickle").attr("state_of"), self);
  if (self.type().is(base)) {
    return nb::make_tuple(base, nb::make_tuple(device.type_name(), device.id()), state);
  }
  return nb::make_tuple(nb::module_::import_("copyreg").attr("_reconstructor"),
                        nb::make_tuple(self.type(), base, device.str()), state);
}

void bind_context(nb::module_& module) {
  nb::class_<Device>(
      module, "Context", nb::dynamic_attr(), nb::is_weak_referenceable(),
      "Names a device, and selects it in a `with` block for this thread or task.\n\n"
      "Making or selecting one opens nothing and does not check that it exists.\n\n"
      "Every parameter that takes a device or a target takes a Context, or text such as\n"
      "'cpu', 'gpu:1' or 'cuda:1' in any letter case. Text with no id means device 0. The\n"
      "exception is a target ('CPU', 'GPU', 'Ascend' or 'OpenCL') given as `device_target`,\n"
      "which means the current device if that is of the target.\n\n"
      "A Context can be subclassed, copied, pickled, weakly referenced and given\n"
      "attributes.")
      .def(
          "__init__",
          [](Device* self, DeviceArg type, IntArg id) {
            new (self) Device(make_context(type, id));
          },
          "device_type"_a, "device_id"_a = nb::none(),
          "From a type and an id, as in `Context('gpu', 1)`, or from text such as 'gpu:1'.")
      .def_prop_ro("device_type", &Device::type_name, "Such as 'cpu', 'gpu' or 'cpu_pinned'.")
      .def_prop_ro(
          "device_typeid", [](Device self) { return static_cast<int>(self.type()); },
          "MXNet's number for the type.")
      .def_prop_ro("device_id", &Device::id, "The device's number among those of its type.")
      .def(
          "empty_cache", [](Device self) { empty_cache(self); },
          "Return the device's freed memory to the system, as `devhal.empty_cache` does.")
      .def(
          "__enter__",
          [](nb::handle_t<Device> self) {
            enter_block(self, as_device("Context", self), nullptr);
            return self;
          },
          "Select the device, for this thread or task.")
      .def("__exit__", leave_block, "exception"_a, "End the choice. Any thread or task may.")
      .def(
          "__eq__", [](Device self, nb::handle other)->Returned<"bool"> {
            if (!nb::isinstance<Device>(other)) return nb::borrow(Py_NotImplemented);
            return nb::object(nb::bool_(self == as_device("==", other)));
          },
          "other"_a.none(), "Whether both name the same device.")
      .def(
          "__hash__",
          [](Device self) { return std::int64_t{self.id()} * 16 + static_cast<int>(self.type()); },
          "A hash of the type and the id.")
      .def("__reduce__", reduce, "For pickle and copy, which keep the class and the attributes.")
      .def(
          "__repr__",
          [](Device self) {
            return std::string(self.type_name()) + "(" + std::to_string(self.id()) + ")";
          },
          "Such as 'gpu(1)', which `device=` also takes.");
}

void bind_properties(nb::module_& module) {
  using Properties = DeviceProperties;
  nb::class_<Properties>(module, "Properties", "What a device is. A field with no meaning is 0.")
      .def_ro("name", &Properties::name, "The driver's name for it.")
      .def_ro("major", &Properties::major, "The first part of CUDA's compute capability.")
      .def_ro("minor", &Properties::minor, "The second part of CUDA's compute capability.")
      .def_ro("is_multi_gpu_board", &Properties::is_multi_gpu_board, "Whether it shares a board.")
      .def_ro("is_integrated", &Properties::is_integrated, "Whether it uses the host's memory.")
      .def_ro("multi_processor_count", &Properties::multi_processor_count, "Its compute units.")
      .def_ro("total_memory", &Properties::total_memory, "In bytes.")
      .def_ro("warp_size", &Properties::warp_size, "The threads that run in step.");
  module.def("properties", &device_properties, "device"_a, "Describe a device. It opens nothing.");
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_context(module);
  bind_properties(module);

  module.def(
      "as_device", [](const char* call, DeviceArg device) { return as_device(call, device); },
      "call"_a, "device"_a.none(),
      "Read the `device` argument of `call`. None is the current one.");
  module.def("from_target", from_target, "call"_a, "target"_a.none(), "device_id"_a = nb::none(),
             "Read the `device_target` argument of `call`: a target, or any name of a device.");
  module.def("has_id", has_id, "device"_a,
             "Whether text or a Context says which device of a type.");
  module.def(
      "target_of", [](Device device) { return device.target(); }, "device"_a,
      "MindSpore's name for the device's type.");
  module.def("first_devices", &detail::first_devices, "The first device of each driver.");
  module.def("set_device", &set_device, "device"_a, "Set the default device of the process.");
  module.def("current_context", &current_device,
             "The innermost `with` block's device, else the one from set_device().");
  module.def("communication_stream", &communication_stream, "device"_a,
             "The second stream that a device keeps for ever.");
  module.def(
      "is_available", [](Device device) { return is_available(device.type()); }, "device"_a,
      "Whether there is any device of this type.");
  module.def(
      "is_initialized", [](Device device) { return is_initialized(device.type()); }, "device"_a,
      "Whether any device of this type is open.");
  module.def(
      "device_count", [](Device device) { return device_count(device.type()); }, "device"_a,
      "The number of devices of this type. Raises ValueError if there is none.");
  module.def(
      "arch_list", [](Device device) { return arch_list(device.type()); }, "device"_a,
      "The architectures that the kernels for this type support.");
  module.def(
      "set_site_folders",
      [](const std::vector<nb::bytes>& paths) {
        std::vector<std::string> folders;
        folders.reserve(paths.size());
        for (const nb::bytes& path : paths) folders.emplace_back(path.c_str(), path.size());
        detail::set_site_folders(std::move(folders));
      },
      "paths"_a, "Name the folders in which vendors' libraries from pip are looked for.");
}

}  // namespace devhal::python
