#include "errors.h"

#include <cstring>

#include "devhal/error.h"

namespace devhal::python {
namespace {

PyObject* device_error = nullptr;
PyObject* out_of_memory_error = nullptr;
PyObject* race_error = nullptr;

PyObject* python_type(const std::exception& error) {
  if (dynamic_cast<const OutOfMemoryError*>(&error)) return out_of_memory_error;
  if (dynamic_cast<const RaceError*>(&error)) return race_error;
  if (dynamic_cast<const DeviceError*>(&error)) return device_error;
  if (dynamic_cast<const ValueError*>(&error)) return PyExc_ValueError;
  if (dynamic_cast<const TypeError*>(&error)) return PyExc_TypeError;
  if (dynamic_cast<const IndexError*>(&error)) return PyExc_IndexError;
  if (dynamic_cast<const OverflowError*>(&error)) return PyExc_OverflowError;
  if (dynamic_cast<const TimeoutError*>(&error)) return PyExc_TimeoutError;
  if (dynamic_cast<const std::bad_alloc*>(&error)) return PyExc_MemoryError;
  return PyExc_RuntimeError;
}

nb::object to_python(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const nb::python_error& raised) {
    return nb::borrow(raised.value());
  } catch (const FunctionError& raised) {
    const nb::object exception = raised.exception();
    return exception.is_none() ? nb::handle(PyExc_RuntimeError)(raised.what()) : exception;
  } catch (const std::exception& thrown) {
    const char* text = thrown.what();
    const auto size = static_cast<Py_ssize_t>(std::strlen(text));
    nb::object exception =
        nb::handle(python_type(thrown))(nb::steal(PyUnicode_DecodeUTF8(text, size, "replace")));
    const auto* failure = dynamic_cast<const DeviceError*>(&thrown);
    if (failure != nullptr && failure->cause()) {
      PyException_SetCause(exception.ptr(), to_python(failure->cause()).release().ptr());
    }
    return exception;
  } catch (...) {
    return nb::handle(PyExc_RuntimeError)("a C++ exception that is not a std::exception");
  }
}

PyObject* add_exception(nb::module_& module, const char* name, const char* doc, nb::handle bases) {
  const std::string qualified = std::string("devhal.") + name;
  const std::string with_signature = std::string(name) + "(*args)\n--\n\n" + doc;
  PyObject* type =
      PyErr_NewExceptionWithDoc(qualified.c_str(), with_signature.c_str(), bases.ptr(), nullptr);
  if (type == nullptr) throw nb::python_error();
  nb::handle(type).attr("__doc__") = doc;
  module.attr(name) = nb::handle(type);
  return type;
}

}  // namespace

FunctionError::FunctionError(const std::string& message, nb::handle exception, nb::handle views,
                             std::size_t bytes)
    : std::runtime_error(message) {
  try {
    frames_ = share(
        invoke(nb::module_::import_("devhal._frames").attr("Frames"), exception, views, bytes));
  } catch (const nb::python_error&) {  // NOLINT(bugprone-empty-catch): Python is shutting down.
  }
}

nb::object FunctionError::exception() const {
  return frames_ ? nb::object(nb::handle(frames_.get()).attr("exception")) : nb::none();
}

// NOLINTNEXTLINE(bugprone-exception-escape): calls into Python throw only python_error.
void set_python_error(const std::exception_ptr& error) noexcept {
  try {
    const nb::object exception = to_python(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  } catch (nb::python_error& failure) {
    failure.restore();
  }
}

void bind_errors(nb::module_& module) {
  device_error = add_exception(
      module, "DeviceError",
      "Queued work failed, or a device cannot do what was asked.\n\n"
      "A failure is raised once, at the first host wait that covers it: a wait for its\n"
      "stream, its device, or any work that runs after it. A wait that covers several\n"
      "failures lists them, with the first as `__cause__`.\n\n"
      "The bytes that the work should have written are poisoned until they are overwritten\n"
      "or freed: reading them raises, and work that reads them is skipped and poisons its\n"
      "own outputs. A stream that skips a launched function says so once at its own next\n"
      "wait, even if that failure has been raised already.\n\n"
      "After a fault that an accelerator's vendor calls fatal, every call on that device\n"
      "raises, and lists the latest ops (up to 16 a stream) that were in flight.\n\n"
      "Until a failure is raised, its cause keeps the failed function's local variables.\n"
      "Past 64 MiB of those, or when memory runs out, the variables are cleared and the\n"
      "traceback stays. An exception that itself holds an operand, as in its `args`, is\n"
      "replaced by a RuntimeError with its text when memory runs out or such operands pass\n"
      "256 MiB.",
      PyExc_RuntimeError);
  out_of_memory_error = add_exception(
      module, "OutOfMemoryError",
      "A device's pool cannot supply a block.\n\n"
      "Under `ulimit -v` or `ulimit -d`, devhal leaves the last 16 MiB to the rest of the\n"
      "process, so this is also the error when a block or a thread would take them.",
      nb::make_tuple(nb::handle(device_error), nb::handle(PyExc_MemoryError)));
  race_error = add_exception(module, "RaceError",
                             "With hazards='check': no wait orders two uses of the same bytes.",
                             device_error);
  nb::register_exception_translator([](const std::exception_ptr& error, void* /*payload*/) {
    try {
      std::rethrow_exception(error);
    } catch (const Error&) {
      set_python_error(error);
    }
  });
}

}  // namespace devhal::python
