// What the runtime asks of Python, and its part in Python's exit.

#include "call_site.h"
#include "devhal/error.h"
#include "exchange.h"
#include "interpreter.h"
#include "selection.h"

namespace devhal::python {
namespace {

bool is_python_thread() {
  return Py_IsInitialized() != 0 && PyGILState_GetThisThreadState() != nullptr;
}

constexpr detail::Frontend kFrontend{
    .selected_device = selected_device,
    .selected_stream = selected_stream,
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
    .foreign_call_stack = [](std::size_t depth) noexcept -> detail::CallStack {
      if (holds_gil()) return {};
      detail::CallStack stack{};
      try {
        if (is_python_thread()) with_gil([&] { stack = running_lines(depth); });
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the line stays unknown.
      }
      return stack[0] != 0 ? stack : detail::CallStack{detail::kLibrarySite};
    },
    .trace_range = []() noexcept -> std::uint64_t { return holds_gil() ? running_range() : 0; },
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
