// Tensors for other processes: as shared memory, and as pickles.

#include "devhal/detail/sharing.h"

#include <memory>

#include "arguments.h"
#include "arrays.h"
#include "devhal/detail/exchange.h"
#include "devhal/error.h"
#include "dtypes.h"
#include "operands.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

using Itself = Returned<"Tensor">;

nb::object in_python(const char* function) {
  return nb::module_::import_("devhal._pickle").attr(function);
}

/// A view that is an instance of Tensor or of a subclass, whose constructor is not called.
Itself with_class(Annotated<"type[Tensor]"> type, const Tensor& tensor) {
  if (!PyType_Check(type.ptr()) ||
      !PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(type.ptr()), tensor_type)) {
    wrong_type("unpickling", "the class", "a subclass of Tensor", type);
  }
  return wrap(Tensor(tensor), type);
}

/// The stored device, or the current one if this machine lacks that.
Device loading_device(nb::handle stored) {
  const Device device = as_device("unpickling", stored);
  if (device.is_host()) return device;
  const bool present = is_available(device.type()) && device.id() < device_count(device.type());
  return present ? device : current_device();
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy = empty(tensor.shape(), tensor.dtype(), tensor.device());
  copy.copy_(tensor);
  return copy;
}

/// The bytes of a tensor, as an array. On the host they are not copied.
Array raw_bytes(const Tensor& tensor) {
  const Tensor host = tensor.device().is_host() ? tensor : detail::finished_copy(tensor, Device());
  return exported_view(host, false, "a buffer from pickle")
      .attr("reshape")(-1)
      .attr("view")("uint8");
}

Tensor from_bytes(const nb::handle data, ShapeArg shape, DTypeArg dtype, DeviceArg device) {
  Py_buffer view{};
  if (PyObject_GetBuffer(data.ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
  Shape extents = as_shape("unpickling", "the shape", shape);
  const DType type = as_dtype("unpickling", dtype);
  auto bytes = static_cast<double>(itemsize(type));
  for (const std::int64_t extent : extents) bytes *= static_cast<double>(extent);
  if (bytes != static_cast<double>(view.len)) {
    throw ValueError("unpickling: " + std::to_string(view.len) + " bytes do not fill a " +
                     name(type) + " tensor of shape " + nb::str(shape).c_str());
  }
  return {view.buf, std::move(extents), type, loading_device(device)};
}

}  // namespace

void bind_sharing(nb::module_& module) {
  nb::borrow<nb::class_<Tensor>>(module.attr("Tensor"))
      .def_prop_ro("is_shared", &Tensor::is_shared,
                   "Whether `multiprocessing` passes this tensor without a copy.")
      .def(
          "share_memory",
          [](nb::handle_t<Tensor> self) {
            const Tensor& source = as<Tensor>("share_memory", "self", "a Tensor", self);
            return Returned<"Tensor">{source.is_shared() ? nb::borrow(self)
                                                         : wrap(source.share_memory())};
          },
          "A copy that other processes can use, or this tensor if it is shared already.\n\n"
          "Keep the result: `t = t.share_memory()`. Host memory goes to `cpu_shared()`, and a\n"
          "GPU's stays on that GPU. The copy is complete on return. Raises ValueError if the\n"
          "device's driver cannot share memory between processes.")
      .def(
          "__reduce_ex__",
          [](nb::handle self, IntArg protocol) {
            return Returned<"tuple[typing.Any, ...]">{in_python("reduce_ex")(self, protocol)};
          },
          "protocol"_a)
      .def("__reduce__", [](nb::handle self) { return in_python("reduce")(self, 4); })
      .def(
          "__copy__",
          [](nb::handle self) { return Itself{in_python("duplicate")(self, nb::none())}; },
          "A copy of the values, on the same device.")
      .def(
          "__deepcopy__",
          [](nb::handle self, nb::handle memo) {
            return Itself{in_python("duplicate")(self, memo)};
          },
          "memo"_a.none(), "A copy of the values, with deep copies of a subclass's attributes.");

  module.def("copy_of", copy_of, "tensor"_a);
  module.def("with_class", with_class, "cls"_a, "tensor"_a);
  module.def("raw_bytes", raw_bytes, "tensor"_a);
  module.def("from_bytes", from_bytes, "data"_a, "shape"_a, "dtype"_a, "device"_a);
  module.def(
      "send_tensor",
      [](const Tensor& tensor) {
        const std::string handle = send_tensor(tensor);
        return nb::bytes(handle.data(), handle.size());
      },
      "tensor"_a);
  module.def(
      "receive_tensor",
      [](const nb::bytes& handle) { return receive_tensor({handle.c_str(), handle.size()}); },
      "handle"_a);
  module.def("leave_shared", detail::leave_shared, "awaited_pid"_a);
}

}  // namespace devhal::python
