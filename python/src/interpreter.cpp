#include "interpreter.h"

#include <atomic>
#include <optional>

namespace devhal::python {
namespace {

/// The runtime's threads that are in Python. After its shutdown, they never come back.
std::atomic<int> threads_in_python{0};

bool running() { return Py_IsInitialized() != 0; }

/// Keeps a thread's Python state between calls, as making one costs more than most calls.
class Attachment {
 public:
  Attachment() {
    if (PyGILState_GetThisThreadState() != nullptr) return;
    or_sleep(PyGILState_Ensure);
    state_ = PyEval_SaveThread();
  }
  ~Attachment() {
    if (state_ == nullptr || !running()) return;
    or_sleep([this] {
      PyEval_RestoreThread(state_);
      PyGILState_Release(PyGILState_UNLOCKED);
    });
  }
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;

  bool is_ours() const { return state_ != nullptr; }

 private:
  PyThreadState* state_ = nullptr;
};

}  // namespace

// PyGILState_Check always says yes in a process that has ever made a subinterpreter.
bool holds_gil() {
  if (!running()) return false;
#if PY_VERSION_HEX >= 0x030D0000
  const PyThreadState* const state = PyThreadState_GetUnchecked();
#else
  const PyThreadState* const state = _PyThreadState_UncheckedGet();
#endif
  return state != nullptr && state == PyGILState_GetThisThreadState();
}

bool stranded_threads() { return !running() && threads_in_python > 0; }

bool with_gil(const std::function<void()>& body) {
  if (!running()) return false;
  thread_local const Attachment attachment;
  struct Held {
    explicit Held(int count) : counted(count) {
      threads_in_python += counted;
      before = or_sleep(PyGILState_Ensure);
    }
    ~Held() {
      PyGILState_Release(before);
      threads_in_python -= counted;
    }
    int counted;
    PyGILState_STATE before;
  } const held(attachment.is_ours() ? 1 : 0);
  std::optional<Interlude> interlude;
  if (!attachment.is_ours()) interlude.emplace();
  body();
  return true;
}

nb::object invoke_with(nb::handle function, nb::handle arguments, nb::handle keywords) {
  nb::object result = nb::steal(
      or_sleep([&] { return PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()); }));
  if (!result) throw nb::python_error();
  return result;
}

SharedObject share(nb::object object) {
  return {object.release().ptr(),
          [](PyObject* pointer) { with_gil([pointer] { Dereference()(pointer); }); }};
}

}  // namespace devhal::python
