#include <array>
#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "devhal/detail/exchange.h"
#include "devhal/error.h"
#include "dtypes.h"
#include "errors.h"
#include "exchange.h"
#include "operands.h"

namespace devhal::python {
namespace {

static_assert(sizeof(long) == sizeof(std::int64_t));
/// The `struct` module's letters for each dtype. Those that NumPy lacks have none.
constexpr std::array<const char*, kAllDTypes.size()> kFormats = {
    "?", "b", "B", "i", "l",  "e",  nullptr, "f",    "d",
    "h", "H", "I", "L", "Zf", "Zd", nullptr, nullptr};

/// A tensor, and the Python instruction that is asking for its memory. NumPy makes both of its
/// attempts within one instruction. The addresses are only compared.
struct Request {
  const Tensor* tensor = nullptr;
  const void* frame = nullptr;
  const void* code = nullptr;
  int instruction = 0;

  bool operator==(const Request&) const = default;
};

Request request_for(const Tensor& tensor) {
  const nb::handle frame(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  if (!frame.is_valid()) return {&tensor};
  int instruction = 0;
  nb::try_cast(nb::getattr(frame, "f_lasti", nb::none()), instruction);
  return {&tensor, frame.ptr(), nb::getattr(frame, "f_code", nb::none()).ptr(), instruction};
}

/// What the latest request for a buffer threw. The GIL guards it. It is never destroyed, since it
/// may hold a Python object.
auto& latest_error = *new std::pair<Request, std::exception_ptr>;

/// What a signal's handler raised, such as KeyboardInterrupt, while a request was waiting. Many
/// consumers, such as `readinto`, replace every error with a TypeError of their own. So the main
/// thread raises it again between two instructions, unless it has reached Python code by then.
struct Interrupt {
  bool raise_if_discarded() const {
    if (thread != PyThreadState_Get()) return false;
    // An exception's traceback grows in each frame that it reaches.
    if (!nb::getattr(exception, "__traceback__", nb::none()).is(traceback)) return false;
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
    return true;
  }

  nb::object exception;
  nb::object traceback;
  const PyThreadState* thread = nullptr;
};

/// The GIL guards it, and it is never destroyed.
auto& interrupt = *new Interrupt;

bool asks(int flags, unsigned flag) { return (static_cast<unsigned>(flags) & flag) == flag; }

/// What a buffer keeps until its release.
struct Kept {
  std::unique_ptr<Py_ssize_t[]> layout;
  std::shared_ptr<void> loan;
};

void describe(const Tensor& tensor, Py_buffer& view, int flags) {
  static char nothing = 0;
  const std::size_t rank = tensor.shape().size();
  auto kept = std::make_unique<Kept>(Kept{std::make_unique<Py_ssize_t[]>(2 * rank),
                                          detail::lend(tensor, "a NumPy array or a memoryview")});
  Py_ssize_t* const layout = kept->layout.get();
  void* data = detail::export_to_host(tensor);
  view = {};
  view.buf = data != nullptr ? data : &nothing;
  view.readonly = tensor.is_read_only() ? 1 : 0;
  view.len = static_cast<Py_ssize_t>(tensor.nbytes());
  view.itemsize = static_cast<Py_ssize_t>(itemsize(tensor.dtype()));
  view.ndim = asks(flags, PyBUF_ND) ? static_cast<int>(rank) : 1;
  Py_ssize_t step = view.itemsize;
  for (std::size_t i = rank; i-- > 0; step *= layout[i]) {
    layout[i] = tensor.shape()[i];
    layout[rank + i] = step;
  }
  if (asks(flags, PyBUF_FORMAT))
    view.format = const_cast<char*>(kFormats[std::size_t(tensor.dtype())]);
  if (asks(flags, PyBUF_ND) && rank != 0) view.shape = &layout[0];
  if (asks(flags, PyBUF_STRIDES) && rank != 0) view.strides = &layout[rank];
  view.internal = kept.release();
}

void release_buffer(PyObject* /*self*/, Py_buffer* view) {
  delete static_cast<Kept*>(view->internal);
}

int refuse(const char* reason) {
  PyErr_SetString(PyExc_BufferError, reason);
  return -1;
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  view->obj = nullptr;
  forget_discarded_error();
  const Tensor* tensor = tensor_in(self);
  if (tensor == nullptr) return refuse("the tensor is not initialised");
  if (!numpy_has(tensor->dtype()) && asks(flags, PyBUF_FORMAT)) {
    return refuse(("the buffer protocol has no " + std::string(name(tensor->dtype())) +
                   "; view the tensor as another dtype, or use DLPack")
                      .c_str());
  }
  if (tensor->is_read_only() && asks(flags, PyBUF_WRITABLE))
    return refuse("the tensor is read-only");
  if (interrupt.raise_if_discarded()) return -1;  // The consumer is asking again.
  try {
    describe(*tensor, *view, flags);
  } catch (const ValueError& error) {
    return refuse(error.what());
  } catch (const nb::python_error& raised) {
    interrupt = {nb::borrow(raised.value()), raised.value().attr("__traceback__"),
                 PyThreadState_Get()};
    interrupt.raise_if_discarded();
    Py_AddPendingCall(
        [](void* /*unused*/) { return std::exchange(interrupt, {}).raise_if_discarded() ? -1 : 0; },
        nullptr);
    return -1;
  } catch (...) {
    latest_error = {request_for(*tensor), std::current_exception()};
    set_python_error(latest_error.second);
    // The error may hold tensors. This runs on the main thread, between two instructions.
    Py_AddPendingCall([](void* /*unused*/) { return forget_discarded_error(), 0; }, nullptr);
    return -1;
  }
  if (asks(flags, PyBUF_F_CONTIGUOUS) && !PyBuffer_IsContiguous(view, 'F')) {
    release_buffer(self, view);
    return refuse("a tensor is in C order, not Fortran's");
  }
  view->obj = Py_NewRef(self);
  return 0;
}

}  // namespace

void forget_discarded_error() { std::exchange(latest_error, {}); }

void rethrow_discarded_error(const Tensor& tensor) {
  if (interrupt.raise_if_discarded()) throw nb::python_error();
  const auto [request, error] = std::exchange(latest_error, {});
  if (error && request == request_for(tensor)) std::rethrow_exception(error);
}

const PyType_Slot* buffer_slots() {
  static const PyType_Slot slots[] = {
      {Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
      {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
      {0, nullptr}};
  return slots;
}

}  // namespace devhal::python
