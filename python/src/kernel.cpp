#include "devhal/kernel.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>

#include "arguments.h"
#include "devhal/error.h"
#include "dtypes.h"
#include "errors.h"
#include "values.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

std::optional<std::string> optional_text(const char* argument, nb::handle value) {
  if (value.is_none()) return {};
  return as_text("Kernel", argument, value);
}

[[gnu::noinline]] Scalar as_number(const char* call, std::size_t index, nb::handle value) {
  const bool numpy_scalar = is_numpy(value) && nb::isinstance(value, numpy().attr("generic"));
  const nb::object plain = numpy_scalar ? value.attr("item")() : nb::borrow(value);
  if (const std::optional<Scalar> number = as_scalar(plain, DType::int64)) return *number;
  wrong_type(call, ("argument " + std::to_string(index + 1)).c_str(), "a Tensor or a number",
             value);
}

Dim3 as_dim3(const char* call, const char* argument, nb::handle value) {
  const Shape extents = as_shape(call, argument, value);
  if (extents.empty() || extents.size() > 3) {
    throw ValueError(std::string(call) + ": " + argument + " must have one to three extents");
  }
  return {extents[0], extents.size() > 1 ? extents[1] : 1, extents.size() > 2 ? extents[2] : 1};
}

void read_keyword(const char* call, nb::handle key, nb::handle value, LaunchShape& shape,
                  std::optional<Stream>& stream) {
  const char* const text = PyUnicode_AsUTF8(key.ptr());
  if (text == nullptr) throw nb::python_error();
  const std::string_view name = text;
  const bool given = !value.is_none();
  if (name == "items" || name == "groups") {
    if (given) (name == "items" ? shape.items : shape.groups) = as_integer(call, text, value);
  } else if (name == "grid" || name == "block") {
    if (given) (name == "grid" ? shape.grid : shape.block) = as_dim3(call, text, value);
  } else if (name == "stream") {
    if (given) stream = as<Stream>(call, text, "a Stream", value);
  } else {
    throw TypeError(nb::str("{}: there is no keyword {!r}; pass the kernel's arguments by position")
                        .format(call, key)
                        .c_str());
  }
}

/// `keywords` may be null.
void call(nb::handle self, PyObject* arguments, PyObject* keywords) {
  if (!nb::inst_ready(self)) wrong_type("Kernel", "self", "initialised", self);
  const Kernel& kernel = *nb::inst_ptr<Kernel>(self);
  const char* const name = kernel.name().c_str();
  detail::SmallVector<Operand, 12> operands;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arguments); ++i) {
    PyObject* const value = PyTuple_GET_ITEM(arguments, i);
    if (PyFloat_CheckExact(value)) {
      new (operands.append()) Operand(PyFloat_AS_DOUBLE(value));
    } else if (const Tensor* tensor = PyLong_CheckExact(value) ? nullptr : tensor_in(value)) {
      new (operands.append()) Operand(*tensor);
    } else {
      const std::optional<Scalar> plain = as_scalar(value, DType::int64);
      operands.push_back(plain ? *plain : as_number(name, operands.size(), value));
    }
  }
  LaunchShape shape;
  std::optional<Stream> stream;
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t at = 0; keywords != nullptr && PyDict_Next(keywords, &at, &key, &value) != 0;) {
    read_keyword(name, key, value, shape, stream);
  }
  kernel(operands, shape, stream);
}

/// The type's own slot skips the dispatch of a bound method, which would double a tiny call's time.
PyObject* call_slot(PyObject* self, PyObject* arguments, PyObject* keywords) noexcept {
  try {
    call(self, arguments, keywords);
    Py_RETURN_NONE;
  } catch (...) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

}  // namespace

void bind_kernel(nb::module_& module) {
  nb::class_<Kernel> kernel(
      module, "Kernel", nb::is_final(), nb::is_weak_referenceable(),
      "Your own kernel, from one source for CPU, CUDA and OpenCL.\n\n"
      "    axpy = Kernel('axpy(const T* x, T* y, float a)', 'y[i] += a * x[i];')\n"
      "    axpy(x, y, 2.0, items=len(x))\n\n"
      "The signature says what is read and written, so a call is ordered, checked, traced and\n"
      "captured like a built-in op.");
  kernel
      .def(
          "__init__",
          [](Kernel* self, TextArg signature, TextArg body, TextArg header, TextArg cpu,
             TextArg cuda, TextArg opencl) {
            new (self)
                Kernel(as_text("Kernel", "signature", signature), optional_text("body", body),
                       {as_text("Kernel", "header", header), optional_text("cpu", cpu),
                        optional_text("cuda", cuda), optional_text("opencl", opencl)});
          },
          "signature"_a, "body"_a = nb::none(), nb::kw_only(), "header"_a = "",
          "cpu"_a = nb::none(), "cuda"_a = nb::none(), "opencl"_a = nb::none(),
          "`header` holds helper functions. A target's keyword gives it a body of its own.")
      .def(
          "__call__",
          [](nb::handle_t<Kernel> self, const nb::args& arguments, const nb::kwargs& keywords) {
            call(self, arguments.ptr(), keywords.ptr());
          },
          nb::sig("def __call__(self, *arguments: Tensor | float | generic, "
                  "items: typing.SupportsIndex | None = None, "
                  "groups: typing.SupportsIndex | None = None, "
                  "grid: int | collections.abc.Sequence[int] | None = None, "
                  "block: int | collections.abc.Sequence[int] | None = None, "
                  "stream: Stream | None = None) -> None"),
          "Queue the kernel. The first call for a device and dtypes compiles it.\n\n"
          "The body runs once for each `i` below `items`, or in a group of lanes for each below\n"
          "`groups`. `grid` and `block` serve a body of CUDA's or OpenCL's own.")
      .def_prop_ro("name", &Kernel::name, "The name in its signature.")
      .def_prop_ro("signature", &Kernel::signature, "The signature, as it was given.")
      .def(
          "__reduce__",
          [](const Kernel& self) {
            const KernelOptions& options = self.options();
            return invoke(nb::module_::import_("devhal._pickle").attr("reduce_kernel"),
                          self.signature(), self.body(), options.header, options.cpu, options.cuda,
                          options.opencl);
          },
          "Pickle the source, which the receiver compiles.")
      .def("__repr__",
           [](const Kernel& self) { return nb::str("Kernel({!r})").format(self.signature()); });
  reinterpret_cast<PyTypeObject*>(kernel.ptr())->tp_call = call_slot;
}

}  // namespace devhal::python
