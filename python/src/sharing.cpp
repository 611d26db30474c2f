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

Tensor copy_of(const Tensor& tensor) {
  Tensor copy = empty(tensor.shape(), tensor.dtype(), tensor.device());
  copy.copy_(tensor);
  return copy;
}

/// The bytes of a tensor, as an array. On the host they are not copied.
Array raw_bytes(const Tensor& tensor) {
  const Tensor host = tensor.device().is_host() ? tensor : detail::finished_copy(tensor, Device());
  detail::export_to_host(host);
  return view_of(host, false).attr("reshape")(-1).attr("view")("uint8");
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
  return {view.buf, std::move(extents), type, as_device("unpickling", device)};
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
          "GPU's stays on that GPU. The copy is complete on return.")
      .def(
          "__reduce_ex__",
          [](nb::handle self, IntArg protocol) {
            return Returned<"tuple[typing.Any, ...]">{
                nb::module_::import_("devhal._pickle").attr("reduce")(self, protocol)};
          },
          "protocol"_a)
      .def("__copy__", copy_of)
      .def("__deepcopy__", [](const Tensor& self, nb::handle) { return copy_of(self); }, "memo"_a);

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
