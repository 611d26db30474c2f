#include "arrays.h"

#include <cstring>
#include <string>
#include <vector>

#include "arguments.h"
#include "devhal/detail/exchange.h"
#include "devhal/detail/half.h"
#include "devhal/error.h"
#include "dtypes.h"
#include "interpreter.h"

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
};

int lend(PyObject* self, Py_buffer* view, int flags) {
  static char nothing = 0;
  const Lender& lender = *nb::inst_ptr<Lender>(self);
  const auto bytes = static_cast<Py_ssize_t>(lender.tensor.nbytes());
  return PyBuffer_FillInfo(view, self, bytes == 0 ? &nothing : lender.tensor.data(), bytes,
                           lender.writable ? 0 : 1, flags);
}

/// Whether data is made of Python's own numbers, to judge by its first.
bool is_plain_python(nb::handle data) {
  while (PyList_Check(data.ptr()) || PyTuple_Check(data.ptr())) {
    if (PySequence_Fast_GET_SIZE(data.ptr()) == 0) return true;
    data = PySequence_Fast_GET_ITEM(data.ptr(), 0);
  }
  return PyFloat_CheckExact(data.ptr()) || PyLong_Check(data.ptr());
}

/// Native, aligned and C-contiguous; a copy only if it must be.
nb::object contiguous(nb::handle data, nb::handle dtype) {
  return invoke(numpy().attr("asarray"), data, dtype, "C");
}

Tensor rounded_to_bfloat16(nb::handle array, Device device) {
  const nb::object doubles = contiguous(array, storage_dtype(DType::float64));
  const ArrayBytes bytes(doubles);
  std::vector<std::uint16_t> bits(bytes.size());
  for (std::size_t i = 0; i < bits.size(); ++i) {
    double value = 0;
    std::memcpy(&value, static_cast<const char*>(bytes.data()) + i * sizeof value, sizeof value);
    bits[i] = detail::to_bfloat16(detail::narrow_to_odd(value));
  }
  return {bits.data(), bytes.shape(), DType::bfloat16, device};
}

/// The dtype that data keeps when none is asked for. Throws if it is not numbers, or needs one.
DType settle_dtype(const char* call, nb::handle data, nb::handle array,
                   std::optional<DType> asked) {
  const nb::object found = array.attr("dtype");
  const std::optional<DType> own = from_numpy_dtype(found);
  if (own)
    return asked.value_or(own == DType::float64 && is_plain_python(data) ? DType::float32 : *own);

  const std::string name = nb::str(invoke(nb::handle(&PyUnicode_Type), found)).c_str();
  if (std::strchr("iuf", nb::str(found.attr("kind")).c_str()[0]) == nullptr) {
    if (PyLong_Check(data.ptr())) return asked.value_or(DType::int64);
    throw TypeError(std::string(call) + ": the data must be real numbers, but this " +
                    Py_TYPE(data.ptr())->tp_name + " has the dtype " + name);
  }
  if (asked || is_plain_python(data)) return asked.value_or(DType::int64);
  throw TypeError(std::string(call) + ": the dtype " + name +
                  " is not supported; convert the data, as Tensor(data, dtype) does");
}

}  // namespace

bool is_numpy(nb::handle value) {
  return nb::isinstance(value, numpy().attr("ndarray")) ||
         nb::isinstance(value, numpy().attr("generic"));
}

Tensor from_data(const char* call, nb::handle data, std::optional<DType> asked, Device device) {
  nb::object array = invoke(numpy().attr("asarray"), data);
  const DType dtype = settle_dtype(call, data, array, asked);
  if (dtype == DType::bfloat16) return rounded_to_bfloat16(array, device);
  // From Python's own integers, NumPy checks the bounds.
  const bool checked = !is_floating(dtype) && is_plain_python(data);
  array = contiguous(checked ? data : array, storage_dtype(dtype));
  const ArrayBytes bytes(array);
  return {bytes.data(), bytes.shape(), dtype, device};
}

nb::object to_array(const Tensor& tensor) {
  const bool widen = tensor.dtype() == DType::bfloat16;
  nb::object array = numpy().attr("empty")(to_tuple(tensor.shape()),
                                           storage_dtype(widen ? DType::float32 : tensor.dtype()));
  const ArrayBytes bytes(array);
  if (widen) {
    std::vector<std::uint16_t> bits(bytes.size());
    tensor.copy_to_host(bits.data());
    std::ranges::transform(bits, static_cast<float*>(bytes.data()), detail::from_bfloat16);
  } else {
    tensor.copy_to_host(bytes.data());
  }
  return array;
}

nb::object view_of(const Tensor& tensor, bool writable) {
  detail::note_export(tensor);
  return numpy().attr("ndarray")(to_tuple(tensor.shape()), storage_dtype(tensor.dtype()),
                                 nb::cast(Lender{tensor, writable}));
}

void bind_arrays(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(lend)},
                                      {0, nullptr}};
  const nb::class_<Lender> lender(module, "_Lender", nb::type_slots(slots));
}

}  // namespace devhal::python
