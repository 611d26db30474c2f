// What the runtime asks of Python, and its part in Python's exit.

#include "call_site.h"
#include "devhal/error.h"
#include "errands.h"
#include "exchange.h"
#include "graph.h"
#include "interpreter.h"
#include "selection.h"

namespace devhal::python {
namespace {

using namespace std::chrono_literals;

bool is_python_thread() {
  return Py_IsInitialized() != 0 && PyGILState_GetThisThreadState() != nullptr;
}

void collect_garbage() {
  forget_discarded_error();
  invoke(nb::module_::import_("devhal._frames").attr("collect_garbage"));
}

constexpr detail::Frontend kFrontend{
    .selected_device = selected_device,
    .selected_stream = selected_stream,
    .selected_mem_pool = selected_mem_pool,
    .unlock = []() noexcept -> void* { return holds_gil() ? PyEval_SaveThread() : nullptr; },
    .relock =
        [](void* state) noexcept {
          or_sleep([state] { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); });
        },
    .check_interrupt =
        [] {
          if (stranded_threads()) {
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
          if (is_python_thread()) with_gil(collect_garbage);
        },
    .call_stack = [](std::size_t depth) noexcept -> detail::CallStack {
      try {
        return holds_gil() ? running_lines(depth) : detail::CallStack();
      } catch (const std::exception&) {
        return {};
      }
    },
    .trace_range = []() noexcept -> std::uint64_t { return holds_gil() ? running_range() : 0; },
    .running_task = running_task,
    .holds_lock = []() noexcept { return holds_gil(); },
    // A finalizer may need the caller's locks too.
    .collect_garbage_aside =
        [] {
          if (Py_IsInitialized() != 0) run_errand(collect_garbage, 1s, 4s);
        },
    .call_stack_aside = [](std::size_t depth) noexcept -> detail::CallStack {
      detail::CallStack stack{};
      try {
        if (!is_python_thread()) return stack;
        PyThreadState* const thread = PyGILState_GetThisThreadState();
        run_errand([&] { stack = running_lines(depth, thread); }, 100ms);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the line stays unknown.
      }
      return stack;
    },
};

}  // namespace

void bind_interpreter(nb::module_& module) {
  guard_shutdown();
  make_selection_variable();
  detail::install_frontend(&kFrontend);
  module.def("drain_for_exit", &detail::drain_for_exit);
  module.def("prepare_exit", &detail::prepare_exit, nb::arg("abrupt"));
}

}  // namespace devhal::python
