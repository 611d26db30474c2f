#include "selection.h"

#include <atomic>

#include "interpreter.h"

namespace devhal::python {

using detail::Selection;

namespace {

PyObject* selection_variable = nullptr;
/// Spares programs that never select anything the look-up.
std::atomic<bool> ever_selected{false};

}  // namespace

void make_selection_variable() {
  selection_variable = PyContextVar_New("devhal.selection", nullptr);
  if (selection_variable == nullptr) throw nb::python_error();
}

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

}  // namespace devhal::python
