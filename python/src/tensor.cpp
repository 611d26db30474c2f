#include <string>

#include "arguments.h"
#include "arrays.h"
#include "devhal/detail/exchange.h"
#include "devhal/error.h"
#include "dtypes.h"
#include "exchange.h"
#include "interpreter.h"
#include "operands.h"
#include "ufuncs.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

using DataArg = Annotated<"Tensor | ArrayLike">;
using KeyArg = Annotated<"typing.SupportsIndex | slice | types.EllipsisType">;

Tensor construct(nb::handle data, nb::handle dtype_argument, nb::handle device_argument) {
  std::optional<DType> dtype;
  if (!dtype_argument.is_none()) dtype = as_dtype("Tensor", dtype_argument);
  const Device device = as_device("Tensor", device_argument);
  const Tensor* source = tensor_in(data);
  if (source == nullptr) return from_data("Tensor", data, dtype, device);
  Tensor copy = empty(source->shape(), dtype.value_or(source->dtype()), device);
  copy.copy_(*source);
  return copy;
}

Tensor select(const Tensor& tensor, nb::handle key) {
  if (key.ptr() == Py_Ellipsis) return tensor;
  if (PySlice_Check(key.ptr())) {
    Py_ssize_t begin = 0;
    Py_ssize_t end = 0;
    Py_ssize_t step = 0;
    if (PySlice_Unpack(key.ptr(), &begin, &end, &step) != 0) throw nb::python_error();
    if (step != 1) throw ValueError("a slice's step must be 1, since tensors are contiguous");
    const Py_ssize_t rows = tensor.shape().empty() ? 0 : tensor.shape()[0];
    const Py_ssize_t count = PySlice_AdjustIndices(rows, &begin, &end, step);
    return tensor.slice(begin, begin + count);
  }
  if (PyBool_Check(key.ptr()) || !PyIndex_Check(key.ptr())) {
    wrong_type("Tensor", "an index", "an int or a slice of the leading axis", key);
  }
  const Py_ssize_t index = PyNumber_AsSsize_t(key.ptr(), PyExc_IndexError);
  if (index == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return tensor[index];
}

nb::object export_array(const Tensor& tensor, nb::handle dtype, nb::handle copy) {
  rethrow_discarded_error(tensor);
  const bool must_share = copy.ptr() == Py_False;
  if (must_share && !numpy_has(tensor.dtype())) {
    throw ValueError("NumPy has no " + std::string(name(tensor.dtype())) +
                     ", so it gets a float32 copy; drop copy=False");
  }
  if (copy.ptr() == Py_True || !numpy_has(tensor.dtype())) {
    return invoke(numpy().attr("asarray"), to_array(tensor), dtype);
  }
  const nb::object view = exported_view(tensor, true, "a NumPy array");
  return must_share ? numpy().attr("asarray")(view, dtype, "copy"_a = false)
                    : invoke(numpy().attr("asarray"), view, dtype);
}

nb::object only_element(const Tensor& tensor) {
  if (tensor.size() != 1) {
    throw ValueError("only a tensor of one element converts to a Python value; this one has " +
                     std::to_string(tensor.size()));
  }
  return to_array(tensor).attr("item")();
}

bool has_memory(const Tensor& tensor) try {
  detail::lend(tensor, "repr");
  return true;
} catch (const DeviceError&) {
  return false;
}

nb::str represent(const Tensor& tensor) {
  if (!has_memory(tensor)) {
    return nb::str("Tensor(<asleep or not all committed>, shape={}, dtype={}, device='{}')")
        .format(to_tuple(tensor.shape()), name(tensor.dtype()), tensor.device().str().c_str());
  }
  const nb::dict options;
  options["separator"] = ", ";
  options["prefix"] = "Tensor(";
  const nb::object values =
      invoke_with(numpy().attr("array2string"), nb::make_tuple(to_array(tensor)), options);
  const nb::str shape =
      tensor.size() == 0 ? nb::str(", shape={}").format(to_tuple(tensor.shape())) : nb::str("");
  return nb::str("Tensor({}{}, dtype={}, device='{}')")
      .format(values, shape, name(tensor.dtype()), tensor.device().str().c_str());
}

void bind_attributes(nb::class_<Tensor>& tensor) {
  tensor
      .def_prop_ro(
          "shape",
          [](const Tensor& self) { return Returned<"tuple[int, ...]">{to_tuple(self.shape())}; },
          "The extents, outermost first.")
      .def_prop_ro(
          "dtype",
          [](const Tensor& self) {
            return Returned<"DType">{nb::borrow(dtype_object(self.dtype()))};
          },
          "The element type.")
      .def_prop_ro("device", &Tensor::device, "Where the memory is.")
      .def_prop_ro(
          "ndim", [](const Tensor& self) { return self.shape().size(); }, "The number of axes.")
      .def_prop_ro("size", &Tensor::size, "The number of elements.")
      .def_prop_ro("nbytes", &Tensor::nbytes, "The size of the elements, in bytes.")
      .def_prop_ro(
          "is_read_only", &Tensor::is_read_only,
          "Whether it shares a read-only array, so that writes to it raise.\n\n"
          "Such a tensor comes from `from_dlpack(x, copy=False)`. Its views are read-only too,\n"
          "and its copies are not. Writing to it, or listing it in `writes`, raises ValueError\n"
          "at the call.")
      .def(
          "__sizeof__",
          [](nb::handle_t<Tensor> self) {
            const Tensor& own = as<Tensor>("__sizeof__", "self", "a Tensor", self);
            return Py_TYPE(self.ptr())->tp_basicsize + (own.device().is_host() ? own.nbytes() : 0);
          },
          "The size of the object, with its elements if they are in host memory.")
      .def(
          "data_ptr",
          [](const Tensor& self) { return reinterpret_cast<std::uintptr_t>(self.data()); },
          "The address on its device. Asking orders nothing: use it under `Stream.access`.")
      .def(
          "native_memory",
          [](const Tensor& self) {
            const auto [handle, offset] = self.native_memory();
            return Returned<"tuple[int, int]">{nb::make_tuple(handle, offset)};
          },
          "On OpenCL, a `cl_mem` and a byte offset into it. Elsewhere, `data_ptr()` and 0.")
      .def("__len__", [](const Tensor& self) {
        if (self.shape().empty()) throw TypeError("a tensor of shape () has no len()");
        return self.shape()[0];
      });
}

void bind_reading(nb::class_<Tensor>& tensor) {
  for (const char* method : {"asnumpy", "numpy"}) {
    tensor.def(
        method, [](const Tensor& self) { return Array{to_array(self)}; },
        "Copy the values into a new NumPy array.\n\n"
        "It reads on the current stream, then waits. bfloat16 and float8 become float32.");
  }
  tensor
      .def(
          "__array__",
          [](const Tensor& self, Annotated<"DTypeLike"> dtype, BoolArg copy) {
            return Array{export_array(self, dtype, copy)};
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none(),
          "Share host memory with NumPy, with no copy, once all queued uses are complete.\n\n"
          "Later work is not ordered with the array. bfloat16 and float8 give a float32 copy.")
      .def(
          "item",
          [](const Tensor& self, const nb::args& index) {
            return Returned<"typing.Any">{index.empty()
                                              ? only_element(self)
                                              : invoke_with(to_array(self).attr("item"), index)};
          },
          "index"_a,
          "The only element, or the one at `index`, as a Python number. It reads as `asnumpy` "
          "does.")
      .def(
          "tolist",
          [](const Tensor& self) {
            return Returned<"typing.Any">{invoke(to_array(self).attr("tolist"))};
          },
          "The values as nested lists of Python numbers. It reads as `asnumpy` does.")
      .def("__complex__",
           [](const Tensor& self) {
             return Returned<"complex">{nb::handle(&PyComplex_Type)(only_element(self))};
           })
      .def("__bool__", [](const Tensor& self) { return nb::bool_(only_element(self)); })
      .def("__int__", [](const Tensor& self) { return nb::int_(only_element(self)); })
      .def("__float__", [](const Tensor& self) { return nb::float_(only_element(self)); })
      .def("__str__",
           [](const Tensor& self) { return nb::str(invoke(to_array(self).attr("__str__"))); })
      .def(
          "__format__",
          [](const Tensor& self, const nb::str& format) {
            return nb::str(invoke(to_array(self).attr("__format__"), format));
          },
          "format_spec"_a)
      .def("__repr__", represent);
}

void bind_views(nb::class_<Tensor>& tensor) {
  tensor
      .def(
          "reshape",
          [](const Tensor& self, const nb::args& shape) {
            return self.reshape(
                as_shape("reshape", "shape", shape.size() == 1 ? shape[0] : nb::handle(shape)));
          },
          "shape"_a, "A view with another shape, which shares memory. One extent may be -1.")
      .def(
          "view",
          [](const Tensor& self, DTypeArg dtype) {
            return self.view(as_native_dtype("view", dtype));
          },
          "dtype"_a.none(), nb::sig("def view(self, dtype: DType | DTypeLike) -> Tensor"),
          "A view of the same bytes as another dtype, which shares memory. The last axis "
          "scales.\n\n"
          "That axis must hold whole elements of `dtype`, and the address must be aligned to\n"
          "them.")
      .def(
          "__getitem__", [](const Tensor& self, KeyArg key) { return select(self, key); },
          "key"_a.none(),
          nb::sig("def __getitem__(self, key: typing.SupportsIndex | slice | types.EllipsisType, "
                  "/) -> Tensor"),
          "A view of a row, or of a slice of the leading axis, which shares memory.")
      .def(
          "__setitem__",
          [](const Tensor& self, KeyArg key, DataArg value) {
            overwrite(select(self, key), value);
          },
          "key"_a.none(), "value"_a.none(),
          nb::sig("def __setitem__(self, key: typing.SupportsIndex | slice | types.EllipsisType, "
                  "value: Tensor | ArrayLike, /) -> None"),
          "Copy values into a row or a slice, as `copy_` does.")
      .def("__iter__", [](nb::handle_t<Tensor> self) {
        nb::len(self);
        return Returned<"collections.abc.Iterator[Tensor]">{nb::steal(PySeqIter_New(self.ptr()))};
      });
}

}  // namespace

void bind_tensor(nb::module_& module) {
  bind_arrays(module);
  nb::class_<Tensor> tensor(
      module, "Tensor", nb::pooled(), nb::is_weak_referenceable(), nb::type_slots(buffer_slots()),
      "A C-contiguous array on a device.\n\n"
      "Work on it runs on its device's current stream, after any conflicting\n"
      "work on other streams.\n\n"
      "`a @= b` writes into `a` if the product has its shape and dtype, and otherwise binds\n"
      "the name to a new tensor. So do `//=`, `**=` and the other operators that NumPy\n"
      "computes for a NumPy operand. A host tensor may be the `out` of a ufunc, or the\n"
      "target of its `at`; with bfloat16, functions that write `out` twice, such as\n"
      "`np.mean`, raise.\n\n"
      "A host tensor has the buffer protocol, which gives bfloat16 and float8 only as plain\n"
      "bytes: `file.readinto(t)` works for them, and `memoryview(t)` raises BufferError.\n\n"
      "Tensors can be weakly referenced, and hash by identity. As `==` compares elements,\n"
      "they cannot be the keys of a `WeakKeyDictionary`. A subclass keeps its class and\n"
      "attributes through `copy`, `deepcopy` and pickle; views and the results of ops are\n"
      "plain tensors.");
  tensor_type = reinterpret_cast<PyTypeObject*>(tensor.ptr());
  tensor
      .def(
          "__init__",
          [](Tensor* self, DataArg data, DTypeArg dtype, DeviceArg device) {
            new (self) Tensor(construct(data, dtype, device));
          },
          "data"_a.none(), "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none(),
          "Copy an array, a number or nested lists. The data is free on return.\n\n"
          "Another tensor is copied in stream order, as by `copy_`.\n"
          "Arrays keep their dtype. Python's floats become float32 and its integers int64.\n\n"
          "Python's complex numbers become complex64. An array may have any layout or byte\n"
          "order. One that NumPy cannot read, such as PyTorch's bfloat16, comes through DLPack.")
      .def(
          "to",
          [](nb::handle_t<Tensor> self, DeviceArg device) {
            const Tensor& source = as<Tensor>("to", "self", "a Tensor", self);
            const Device target = as_device("to", device);
            return Returned<"Tensor">{target == source.device() ? nb::borrow(self)
                                                                : wrap(source.to(target))};
          },
          "device"_a,
          "A copy on another device, or this tensor if it is already there.\n\n"
          "The copy is queued on the accelerator's current stream if one side is host memory,\n"
          "and otherwise on the destination's.")
      .def(
          "copy_",
          [](nb::handle_t<Tensor> self, DataArg source) {
            overwrite(as<Tensor>("copy_", "self", "a Tensor", self), source);
            return self;
          },
          "src"_a.none(), nb::sig("def copy_(self, src: Tensor | ArrayLike) -> Tensor"),
          "Copy values in from any device, casting and broadcasting; return this tensor.\n\n"
          "An array is free on return.\n\n"
          "A number that an integer dtype cannot hold raises OverflowError. The elements of a\n"
          "tensor or an array are converted as by `ops.cast`.")
      .def("commit", &Tensor::commit,
           "Give this view's bytes memory, at the same address. What is committed stays as it "
           "is.\n\n"
           "Only for a tensor from `empty(..., committed=False)`. It waits only as an allocation "
           "does.")
      .def("decommit", &Tensor::decommit,
           "Give up the memory of this view's bytes, without waiting for their queued uses.");
  bind_attributes(tensor);
  bind_reading(tensor);
  bind_views(tensor);
  bind_operators(tensor);
  bind_ufuncs(tensor);
  bind_exchange(module, tensor);
}

}  // namespace devhal::python
