#include "arrays.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <string>

#include "arguments.h"
#include "devhal/detail/exchange.h"
#include "devhal/detail/half.h"
#include "devhal/detail/host_cast.h"
#include "devhal/error.h"
#include "dtypes.h"
#include "exchange.h"
#include "interpreter.h"
#include "values.h"

namespace devhal::python {

using namespace nb::literals;

namespace {

/// The bytes of a C-contiguous array.
class ArrayBytes {
 public:
  explicit ArrayBytes(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_ND) != 0) throw nb::python_error();
  }
  ~ArrayBytes() { PyBuffer_Release(&view_); }
  ArrayBytes(const ArrayBytes&) = delete;
  ArrayBytes& operator=(const ArrayBytes&) = delete;

  void* data() const { return view_.buf; }
  std::size_t size() const { return static_cast<std::size_t>(view_.len / view_.itemsize); }
  Shape shape() const { return {view_.shape, view_.shape + view_.ndim}; }

 private:
  Py_buffer view_{};
};

/// Lends a tensor's bytes through the buffer protocol.
struct Lender {
  Tensor tensor;
  bool writable;
  std::shared_ptr<void> loan;
};

int lend(PyObject* self, Py_buffer* view, int flags) {
  static char nothing = 0;
  const Lender& lender = *nb::inst_ptr<Lender>(self);
  const auto bytes = static_cast<Py_ssize_t>(lender.tensor.nbytes());
  return PyBuffer_FillInfo(view, self, bytes == 0 ? &nothing : lender.tensor.data(), bytes,
                           lender.writable ? 0 : 1, flags);
}

nb::object array_over(const Tensor& tensor, bool writable, std::shared_ptr<void> loan) {
  detail::note_export(tensor);
  return numpy().attr("ndarray")(
      to_tuple(tensor.shape()), storage_dtype(tensor.dtype()),
      nb::cast(Lender{tensor, writable && !tensor.is_read_only(), std::move(loan)}));
}

/// The first element of nested lists, or else `data` itself. Null if a list is empty.
nb::handle first_item(nb::handle data) {
  while (PyList_Check(data.ptr()) || PyTuple_Check(data.ptr())) {
    if (PySequence_Fast_GET_SIZE(data.ptr()) == 0) return {};
    data = PySequence_Fast_GET_ITEM(data.ptr(), 0);
  }
  return data;
}

/// Whether data is made of Python's own numbers, to judge by its first.
bool is_plain_python(nb::handle data) {
  PyObject* const first = first_item(data).ptr();
  return first == nullptr || PyFloat_CheckExact(first) || PyLong_Check(first) ||
         PyComplex_CheckExact(first) || PyRange_Check(first);
}

/// Whether NumPy reads it number by number, as it does a scalar or a deque, and not as an array.
bool is_numbers_one_by_one(nb::handle data) {
  if (nb::isinstance(data, numpy().attr("generic"))) return true;
  return PyObject_CheckBuffer(data.ptr()) == 0 && !nb::hasattr(data, "__array__") &&
         !nb::hasattr(data, "__array_interface__") && !nb::hasattr(data, "__array_struct__");
}

bool is_integer(DType dtype) {
  return has_casts(dtype) && !is_floating(dtype) && dtype != DType::bool_;
}

/// Elements of one of our dtypes in a NumPy array, which holds the bits of those that NumPy lacks.
struct Values {
  nb::object array;
  DType dtype;
};

/// NumPy's conversion, to native byte order and C order; a copy only if it must be.
Values by_numpy(nb::handle data, DType dtype) {
  return {invoke(numpy().attr("asarray"), data, storage_dtype(dtype), "C"), dtype};
}

Values uninitialised(const Shape& shape, DType dtype) {
  return {numpy().attr("empty")(to_tuple(shape), storage_dtype(dtype)), dtype};
}

Values read_values(const Tensor& tensor) {
  Values values = uninitialised(tensor.shape(), tensor.dtype());
  tensor.copy_to_host(ArrayBytes(values.array).data());
  return values;
}

/// Our own conversion, between dtypes that have casts.
Values by_cast(const Values& values, DType dtype) {
  const ArrayBytes from(values.array);
  if (reinterpret_cast<std::uintptr_t>(from.data()) % itemsize(values.dtype) != 0 &&
      from.size() != 0) {
    return by_cast({values.array.attr("copy")(), values.dtype}, dtype);
  }
  Values result = uninitialised(from.shape(), dtype);
  detail::cast_on_host(ArrayBytes(result.array).data(), dtype, from.data(), values.dtype,
                       static_cast<std::int64_t>(from.size()));
  return result;
}

float from_float8(std::uint8_t bits, DType dtype) {
  if (dtype == DType::float8_e5m2) return detail::from_float16(bits << 8);
  if ((bits & 0x7f) == 0x7f) return NAN;
  // In a float16 the same fields are smaller by 2^8, which is the difference of the two biases.
  return detail::from_float16((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 0x1p8F;
}

/// The same numbers in a dtype that NumPy has, which is float32 for those that it lacks.
Values widened(Values values) {
  if (numpy_has(values.dtype)) return values;
  if (values.dtype == DType::bfloat16) return by_cast(values, DType::float32);
  const ArrayBytes from(values.array);
  Values result = uninitialised(from.shape(), DType::float32);
  std::ranges::transform(std::span(static_cast<const std::uint8_t*>(from.data()), from.size()),
                         static_cast<float*>(ArrayBytes(result.array).data()),
                         [&](std::uint8_t bits) { return from_float8(bits, values.dtype); });
  return result;
}

Values converted(const char* call, Values values, DType dtype) {
  if (values.dtype == dtype) return values;
  if (is_complex(dtype)) return by_numpy(widened(values).array, dtype);
  if (is_complex(values.dtype)) {
    throw TypeError(std::string(call) + ": the data must be real numbers for " + name(dtype) +
                    ", but it is " + name(values.dtype));
  }
  if (!has_casts(dtype)) {
    throw TypeError(std::string(call) + ": " + name(values.dtype) + " cannot be converted to " +
                    name(dtype) + ", a storage dtype with no casts; view() its bits in uint8, " +
                    "or convert the array with ml_dtypes");
  }
  return by_cast(has_casts(values.dtype) ? values : widened(values), dtype);
}

/// Python's numbers have narrower defaults than in NumPy.
DType default_dtype(nb::handle data, DType found) {
  if (!is_plain_python(data)) return found;
  if (found == DType::float64) return DType::float32;
  if (found == DType::complex128) return DType::complex64;
  return is_integer(found) && !has_arithmetic(found) ? DType::int64 : found;
}

/// For a dtype that we lack: long doubles, or a Python integer beyond 64 bits.
Values from_other_dtype(const char* call, nb::handle data, nb::handle array,
                        std::optional<DType> asked) {
  const nb::object found = array.attr("dtype");
  const std::string text = nb::str(invoke(nb::handle(&PyUnicode_Type), found)).c_str();
  const char kind = nb::str(found.attr("kind")).c_str()[0];
  const bool is_whole = PyLong_Check(data.ptr());
  if (!is_whole && std::strchr(asked && is_complex(*asked) ? "iufc" : "iuf", kind) == nullptr) {
    throw TypeError(std::string(call) + ": the data must be real numbers, but this " +
                    Py_TYPE(data.ptr())->tp_name + " has the dtype " + text);
  }
  if (!asked && !is_plain_python(data)) {
    throw TypeError(std::string(call) + ": the dtype " + text +
                    " is not supported; convert the data, as Tensor(data, dtype) does");
  }
  const DType dtype = asked.value_or(DType::int64);
  // NumPy would not clamp to a narrow integer, all of whose values float64 holds.
  const bool clamps = !is_plain_python(data) && is_integer(dtype) && itemsize(dtype) < 8;
  return converted(call, by_numpy(data, numpy_has(dtype) && !clamps ? dtype : DType::float64),
                   dtype);
}

Values from_array(const char* call, nb::handle data, nb::object array, std::optional<DType> asked) {
  const std::optional<DType> found = from_numpy_dtype(array.attr("dtype"));
  if (!found) return from_other_dtype(call, data, array, asked);
  const DType dtype = asked.value_or(default_dtype(data, *found));
  if (dtype != found && is_integer(dtype) && !is_complex(*found)) {
    // NumPy checks the bounds of Python's own numbers. `array` may have rounded 64-bit integers.
    if (is_plain_python(data) && is_floating(*found) && itemsize(dtype) == 8) {
      return by_numpy(data, dtype);
    }
    if (is_plain_python(data) || is_numbers_one_by_one(first_item(data))) {
      return by_numpy(array.attr("tolist")(), dtype);
    }
  }
  if (!numpy_has(*found)) array = array.attr("view")(storage_dtype(*found));
  return converted(call, by_numpy(array, *found), dtype);
}

Values read_data(const char* call, nb::handle data, std::optional<DType> asked) {
  nb::object array;
  try {
    array = invoke(numpy().attr("asarray"), data);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) || !nb::hasattr(data, "__dlpack__")) throw;
  }
  if (array) return from_array(call, data, std::move(array), asked);
  // Another library's array, of a dtype or on a device that NumPy lacks.
  const Tensor foreign = import_dlpack(data, std::nullopt, std::nullopt);
  Values values = foreign.device().is_host() ? Values{view_of(foreign, false), foreign.dtype()}
                                             : read_values(foreign);
  return converted(call, std::move(values), asked.value_or(foreign.dtype()));
}

}  // namespace

Tensor from_data(const char* call, nb::handle data, std::optional<DType> asked, Device device) {
  const Values values = read_data(call, data, asked);
  const ArrayBytes bytes(values.array);
  return {bytes.data(), bytes.shape(), values.dtype, device};
}

std::pair<Shape, DType> layout_of(const char* call, nb::handle data, std::optional<DType> asked) {
  if (const Tensor* tensor = tensor_in(data))
    return {tensor->shape(), asked.value_or(tensor->dtype())};
  if (is_numpy(data)) {
    return {as_shape(call, "shape", data.attr("shape")),
            asked ? *asked : as_dtype(call, data.attr("dtype"))};
  }
  const Values values = read_data(call, data, std::nullopt);
  return {ArrayBytes(values.array).shape(), asked.value_or(values.dtype)};
}

void overwrite(const Tensor& target, nb::handle source) {
  if (const Tensor* tensor = tensor_in(source)) return target.copy_(*tensor);
  const DType dtype = target.dtype();
  if (!is_complex(dtype)) {
    if (const auto number = as_scalar(source, dtype)) return target.copy_(*number);
  }
  if (has_casts(dtype) && nb::isinstance(source, numpy().attr("generic")) &&
      from_numpy_dtype(source.attr("dtype"))) {
    if (const auto number = as_scalar(source.attr("item")(), dtype)) return target.copy_(*number);
  }
  target.copy_(from_data("copy_", source, dtype, target.device()));
}

nb::object to_array(const Tensor& tensor) { return widened(read_values(tensor)).array; }

nb::object view_of(const Tensor& tensor, bool writable) {
  return array_over(tensor, writable, detail::keep_readable(tensor));
}

nb::object exported_view(const Tensor& tensor, bool writable, const char* holder) {
  std::shared_ptr<void> loan = detail::lend(tensor, holder);
  detail::export_to_host(tensor);
  return array_over(tensor, writable, std::move(loan));
}

void lend_to(nb::handle view, const char* holder) try {
  Lender& lender = nb::cast<Lender&>(view.attr("base"));
  lender.loan = detail::lend(lender.tensor, holder);
} catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): they were given up beforehand.
}

void bind_arrays(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(lend)},
                                      {0, nullptr}};
  const nb::class_<Lender> lender(module, "_Lender", nb::type_slots(slots));
}

}  // namespace devhal::python
