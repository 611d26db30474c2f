#include "bindings.h"

NB_MODULE(_core, module) {
  using namespace devhal::python;
#ifdef Py_GIL_DISABLED
  // This module does not declare itself free-threaded, so Python has turned the GIL on, unless the
  // user has forbidden that.
  if (!nb::cast<bool>(nb::module_::import_("sys").attr("_is_gil_enabled")())) {
    throw nb::import_error("devhal needs the GIL; run Python without PYTHON_GIL=0 or -X gil=0");
  }
#endif
  module.doc() = "The compiled part of devhal. Use the names that the package exports.";
  module.attr("__version__") = DEVHAL_VERSION;
  nb::set_leak_warnings(false);  // Objects that are alive at exit are no fault.
  bind_errors(module);
  bind_interpreter(module);
  bind_devices(module);
  bind_dtypes(module);
  bind_tensor(module);
  bind_sharing(module);
  bind_ops(module);
  bind_streams(module);
  bind_kernel(module);
  bind_graph(module);
  bind_memory(module);
  bind_mem_pool(module);
  bind_trace(module);
  bind_diagnostics(module);
  bind_allocators(module);
  bind_numpy_allocator(module);
  module.def(
      "extend_type",
      [](const nb::type_object& type, const nb::dict& attributes) {
        auto* const raw = reinterpret_cast<PyTypeObject*>(type.ptr());
        nb::borrow<nb::dict>(raw->tp_dict).update(attributes);
        PyType_Modified(raw);
      },
      "Add attributes to one of this module's immutable types, leaving its slots as they are.");
}
