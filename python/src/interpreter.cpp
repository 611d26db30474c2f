#include "interpreter.h"

#include <atomic>

#include "call_site.h"
#include "devhal/error.h"
#include "exchange.h"

namespace devhal::python {
namespace {

using detail::Selection;

PyObject* selection_variable = nullptr;
/// Spares programs that never select anything the look-up.
std::atomic<bool> ever_selected{false};
/// The runtime's threads that are in Python. After its shutdown, they never come back.
std::atomic<int> threads_in_python{0};

bool running() { return Py_IsInitialized() != 0; }
bool holds_gil() { return running() && PyGILState_Check() != 0; }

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

const Selection* task_selection() noexcept {
  if (!ever_selected.load(std::memory_order_relaxed) || !holds_gil()) return nullptr;
  PyObject* capsule = nullptr;
  if (PyContextVar_Get(selection_variable, nullptr, &capsule) != 0 || capsule == nullptr) {
    return nullptr;
  }
  const void* selection = PyCapsule_GetPointer(capsule, nullptr);
  Py_DECREF(capsule);  // The context keeps it.
  return static_cast<const Selection*>(selection);
}

bool is_python_thread() { return running() && PyGILState_GetThisThreadState() != nullptr; }

constexpr detail::Frontend kFrontend{
    .selection = task_selection,
    .unlock = []() noexcept -> void* { return holds_gil() ? PyEval_SaveThread() : nullptr; },
    .relock =
        [](void* state) noexcept {
          or_sleep([state] { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); });
        },
    .check_interrupt =
        [] {
          if (!running() && threads_in_python > 0) {
            throw DeviceError(
                "Python has shut down under a launched function, so waits cannot end");
          }
          if (!is_python_thread()) return;
          with_gil([] {
            if (PyErr_CheckSignals() != 0) throw nb::python_error();
          });
        },
    .collect_garbage =
        [] {
          if (!is_python_thread()) return;
          with_gil([] {
            forget_discarded_error();
            invoke(nb::module_::import_("devhal._frames").attr("collect_garbage"));
          });
        },
    .call_stack = [](std::size_t depth) noexcept -> detail::CallStack {
      try {
        return holds_gil() ? running_lines(depth) : detail::CallStack();
      } catch (const std::exception&) {
        return {};
      }
    },
    .trace_range = []() noexcept -> std::uint64_t { return holds_gil() ? running_range() : 0; },
};

}  // namespace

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
  return {object.release().ptr(), [](PyObject* pointer) {
            with_gil([pointer] { or_sleep([pointer] { Py_DecRef(pointer); }); });
          }};
}

void change_selection(const std::function<void(Selection&)>& change) {
  const Selection* current = task_selection();
  auto changed = current ? std::make_unique<Selection>(*current) : std::make_unique<Selection>();
  change(*changed);
  const nb::object capsule = nb::steal(PyCapsule_New(changed.get(), nullptr, [](PyObject* self) {
    delete static_cast<Selection*>(PyCapsule_GetPointer(self, nullptr));
  }));
  if (!capsule) throw nb::python_error();
  changed.release();  // NOLINT(bugprone-unused-return-value): the capsule owns it.
  ever_selected = true;
  if (!nb::steal(PyContextVar_Set(selection_variable, capsule.ptr()))) throw nb::python_error();
}

void leave_block(nb::handle self, const nb::args& /*exception*/) {
  change_selection([&](Selection& selection) { selection.leave(self.ptr()); });
}

void bind_interpreter(nb::module_& module) {
  selection_variable = PyContextVar_New("devhal.selection", nullptr);
  if (selection_variable == nullptr) throw nb::python_error();
  detail::install_frontend(&kFrontend);
  module.def("drain_for_exit", &detail::drain_for_exit);
  module.def("prepare_exit", &detail::prepare_exit, nb::arg("abrupt"));
}

}  // namespace devhal::python
