#include "devhal/kernel.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <span>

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

/// In the form of Python's vectorcall: the values of the `keywords`, which may be null, follow the
/// `count` positional arguments.
void call(const Kernel& kernel, PyObject* const* arguments, std::size_t count, PyObject* keywords) {
  const char* const name = kernel.name().c_str();
  detail::SmallVector<Operand, 12> operands;
  for (PyObject* const value : std::span(arguments, count)) {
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
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    read_keyword(name, PyTuple_GET_ITEM(keywords, i), arguments[count + i], shape, stream);
  }
  kernel(operands, shape, stream);
}

PyObject* vectorcall(PyObject* self, PyObject* const* arguments, std::size_t count,
                     PyObject* keywords) noexcept;

struct KernelObject {
  vectorcallfunc entry = vectorcall;  ///< First, since Python looks for it there.
  Kernel kernel;
};

PyObject* vectorcall(PyObject* self, PyObject* const* arguments, std::size_t count,
                     PyObject* keywords) noexcept {
  try {
    if (!nb::inst_ready(self)) wrong_type("Kernel", "self", "initialised", self);
    call(nb::inst_ptr<KernelObject>(self)->kernel, arguments, PyVectorcall_NARGS(count), keywords);
    Py_RETURN_NONE;
  } catch (...) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

/// A bound method's dispatch, with a tuple and a dict, would add half to a tiny call's time.
void use_vectorcall(nb::handle kernel) {
  auto* const type = reinterpret_cast<PyTypeObject*>(kernel.ptr());
  const nb::object sample = nb::inst_alloc(kernel);
  type->tp_vectorcall_offset = nb::inst_ptr<char>(sample) - reinterpret_cast<char*>(sample.ptr());
  type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  type->tp_call = PyVectorcall_Call;
  // An object on which `__init__` never runs can be called too.
  static const newfunc make = type->tp_new;
  type->tp_new = [](PyTypeObject* of, PyObject* arguments, PyObject* keywords) {
    PyObject* const self = make(of, arguments, keywords);
    if (self != nullptr) *nb::inst_ptr<vectorcallfunc>(self) = vectorcall;
    return self;
  };
}

}  // namespace

void bind_kernel(nb::module_& module) {
  nb::class_<KernelObject> kernel(
      module, "Kernel", nb::is_final(), nb::is_weak_referenceable(),
      "Your own kernel, from one source for CPU, CUDA and OpenCL.\n\n"
      "    axpy = Kernel('axpy(const T* x, T* y, float a)', 'y[i] += a * x[i];')\n"
      "    axpy(x, y, 2.0, items=len(x))\n\n"
      "The signature says what is read and written, so a call is ordered, checked, traced and\n"
      "captured like a built-in op.\n\n"
      "Any thread may call a kernel, and it can be pickled. docs/guides/kernels.md\n"
      "describes the language.");
  kernel
      .def(
          "__init__",
          [](KernelObject* self, TextArg signature, TextArg body, TextArg header, TextArg cpu,
             TextArg cuda, TextArg opencl) {
            new (self) KernelObject{
                .kernel = {as_text("Kernel", "signature", signature),
                           optional_text("body", body),
                           {as_text("Kernel", "header", header), optional_text("cpu", cpu),
                            optional_text("cuda", cuda), optional_text("opencl", opencl)}}};
          },
          "signature"_a, "body"_a = nb::none(), nb::kw_only(), "header"_a = "",
          "cpu"_a = nb::none(), "cuda"_a = nb::none(), "opencl"_a = nb::none(),
          "Check the signature, and raise ValueError if it is wrong. Nothing is compiled yet.\n\n"
          "`header` holds constants, macros and helper functions. `cpu`, `cuda` and `opencl`\n"
          "each give that target a body of its own, which has `i` and all the portable names.\n\n"
          "A portable body sees only C's keywords, the dtypes and the language's own names, so\n"
          "any other name is free. A target's own body is compiled as it stands, with that\n"
          "target's names and its rules for math on mixed types. So is any body whose header\n"
          "has an `#include` or tests for a target.\n\n"
          "A type letter that only numbers use is `bool`, `int64` or `double`. A `bool` is a\n"
          "byte, in which any value but 0 is true. float16 and bfloat16 numbers arrive as\n"
          "`float`.")
      .def(
          "__call__",
          [](nb::handle_t<KernelObject> self, const nb::args& arguments,
             const nb::kwargs& keywords) { invoke_with(self, arguments, keywords); },
          nb::sig("def __call__(self, *arguments: Tensor | float | generic, "
                  "items: typing.SupportsIndex | None = None, "
                  "groups: typing.SupportsIndex | None = None, "
                  "grid: int | collections.abc.Sequence[int] | None = None, "
                  "block: int | collections.abc.Sequence[int] | None = None, "
                  "stream: Stream | None = None) -> None"),
          "Queue the kernel. The first call for a device and dtypes compiles it.\n\n"
          "The body runs once for each `i` below `items`, or in a group of lanes for each below\n"
          "`groups`. `grid` and `block` serve a body of CUDA's or OpenCL's own.\n\n"
          "`grid` and `block` have one to three extents. A call with `items=0` or `groups=0` only\n"
          "compiles. Tensor arguments may overlap. On CPU, the items or groups are spread over\n"
          "the compute threads, without the GIL.\n\n"
          "A float for an integer parameter raises TypeError, a number out of range\n"
          "OverflowError, and a compile error ValueError, which shows your line.")
      .def_prop_ro(
          "name", [](const KernelObject& self) { return self.kernel.name(); },
          "The name in its signature.")
      .def_prop_ro(
          "signature", [](const KernelObject& self) { return self.kernel.signature(); },
          "The signature, as it was given.")
      .def(
          "__reduce__",
          [](const KernelObject& self) {
            const KernelOptions& options = self.kernel.options();
            return invoke(nb::module_::import_("devhal._pickle").attr("reduce_kernel"),
                          self.kernel.signature(), self.kernel.body(), options.header, options.cpu,
                          options.cuda, options.opencl);
          },
          "Pickle the source, which the receiver compiles.")
      .def("__repr__", [](const KernelObject& self) {
        return nb::str("Kernel({!r})").format(self.kernel.signature());
      });
  use_vectorcall(kernel);
}

}  // namespace devhal::python
