#pragma once

#include <cxxabi.h>
#include <unistd.h>

#include <functional>
#include <memory>
#include <string>

#include "bindings.h"
#include "devhal/detail/frontend.h"
#include "text.h"

// How the runtime's threads and waits live with the GIL and the interpreter's exit.

namespace devhal::python {

/// Up to 3.13, Python ends a thread that wants the GIL after shutdown has begun by unwinding it,
/// which would abort the process in the first `noexcept` frame.
template <class Step>
auto or_sleep(Step step) noexcept {
  try {
    return step();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

/// Lets threads call `with_gil` at any moment of Python's shutdown. Call it once, on import.
void guard_shutdown();

bool holds_gil();
/// Whether Python has shut down while a launched function was running, which then never returns.
bool stranded_threads();

/// While one exists, the Python code that this thread runs (a finalizer, a signal handler) has
/// interrupted a call of ours, which may hold pointers into the task's selection.
class Interlude {
 public:
  Interlude() { ++depth_; }
  ~Interlude() { --depth_; }
  Interlude(const Interlude&) = delete;
  Interlude& operator=(const Interlude&) = delete;

  static bool is_on() { return depth_ != 0; }

 private:
  static inline constinit thread_local int depth_ = 0;
};

/// Runs `body` with the GIL, from any thread. Returns false instead if Python has shut down.
bool with_gil(const std::function<void()>& body);

/// Calls Python code that may release the GIL, as nearly all can. If Python shuts down meanwhile
/// and ends this thread, the thread sleeps instead of unwinding through C++.
nb::object invoke_with(nb::handle function, nb::handle arguments, nb::handle keywords = {});
template <class... Arguments>
nb::object invoke(nb::handle function, const Arguments&... arguments) {
  return invoke_with(function, nb::make_tuple(arguments...));
}

/// A reference, under the GIL, whose finalizer may be running when Python shuts down.
struct Dereference {
  void operator()(PyObject* object) const noexcept {
    or_sleep([object] { Py_DecRef(object); });
  }
};
using Reference = std::unique_ptr<PyObject, Dereference>;

/// A reference that any thread may drop.
using SharedObject = std::shared_ptr<PyObject>;
SharedObject share(nb::object object);

}  // namespace devhal::python
