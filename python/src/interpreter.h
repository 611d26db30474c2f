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

bool holds_gil();
/// Whether Python has shut down while a launched function was running, which then never returns.
bool stranded_threads();

/// Runs `body` with the GIL, from any thread. Returns false instead if Python has shut down.
bool with_gil(const std::function<void()>& body);

/// Calls Python code that may release the GIL, as nearly all can. If Python shuts down meanwhile
/// and ends this thread, the thread sleeps instead of unwinding through C++.
nb::object invoke_with(nb::handle function, nb::handle arguments, nb::handle keywords = {});
template <class... Arguments>
nb::object invoke(nb::handle function, const Arguments&... arguments) {
  return invoke_with(function, nb::make_tuple(arguments...));
}

/// A reference that any thread may drop.
using SharedObject = std::shared_ptr<PyObject>;
SharedObject share(nb::object object);

}  // namespace devhal::python
