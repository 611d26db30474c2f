#include "interpreter.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>

namespace devhal::python {
namespace {

/// The runtime's threads that are in Python. After its shutdown, they never come back.
std::atomic<int> threads_in_python{0};

bool running() { return Py_IsInitialized() != 0; }

/// Null or another thread's, unless this thread has the GIL.
const PyThreadState* current_state() {
#if PY_VERSION_HEX >= 0x030D0000
  return PyThreadState_GetUnchecked();
#else
  return _PyThreadState_UncheckedGet();
#endif
}

/// The threads that are being given a Python state. The interpreter must outlast that.
std::atomic<int> threads_attaching{0};
constinit thread_local bool is_attached = false;

/// Gives a Python state to a thread that has none, unless Python has shut down. PyGILState_Ensure
/// would crash if the interpreter were deleted between our test and its own work.
class Attachment {
 public:
  Attachment() {
    ++threads_attaching;
    if (running()) state_ = or_sleep([] { return PyThreadState_New(PyInterpreterState_Main()); });
    --threads_attaching;
    is_attached = state_ != nullptr;
  }
  ~Attachment() {
    if (state_ == nullptr || !running()) return;
    or_sleep([this] {
      PyEval_RestoreThread(state_);
      PyGILState_Release(PyGILState_UNLOCKED);
    });
    is_attached = false;
  }
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;

 private:
  PyThreadState* state_ = nullptr;
};

/// The wait is bounded, as an allocator's hook, such as tracemalloc's, may want the GIL for ever.
void wait_for_attaching_threads(void* /*unused*/) noexcept {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (threads_attaching > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::yield();
  }
}

}  // namespace

// PyGILState_Check always says yes in a process that has ever made a subinterpreter.
bool holds_gil() {
  if (!running()) return false;
  const PyThreadState* const state = current_state();
  return state != nullptr && state == PyGILState_GetThisThreadState();
}

bool stranded_threads() { return !running() && threads_in_python > 0; }

void guard_shutdown() {
  // Python clears this dictionary after `running` turns false, and before it deletes thread states.
  const nb::handle kept = PyInterpreterState_GetDict(PyInterpreterState_Main());
  kept["devhal"] = nb::capsule(&threads_attaching, wait_for_attaching_threads);
  pthread_atfork(nullptr, nullptr, [] { threads_attaching = 0; });
}

bool with_gil(const std::function<void()>& body) {
  if (!running()) return false;
  std::optional<Attachment> passing;  // For a thread that is ending, and has lost `lasting`.
  PyThreadState* state = PyGILState_GetThisThreadState();
  if (state == nullptr) {
    thread_local const Attachment lasting;  // Making a state costs more than most calls.
    if (PyGILState_GetThisThreadState() == nullptr) passing.emplace();
    state = PyGILState_GetThisThreadState();
  }
  // From 3.14, a shutdown stops only the threads that had a state when it began.
  if (state == nullptr || !running()) return false;
  struct Held {
    explicit Held(PyThreadState* state) : taken(state != current_state()) {
      threads_in_python += counted;
      if (taken) or_sleep([state] { PyEval_RestoreThread(state); });
    }
    ~Held() {
      if (taken) PyEval_SaveThread();
      threads_in_python -= counted;
    }
    int counted = is_attached ? 1 : 0;
    bool taken;
  } const held(state);
  std::optional<Interlude> interlude;
  if (!is_attached) interlude.emplace();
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
