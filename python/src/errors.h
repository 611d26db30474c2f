#pragma once

#include <exception>
#include <stdexcept>

#include "interpreter.h"

namespace devhal::python {

/// An exception from a launched function, on its way to a wait on another thread.
class FunctionError : public std::runtime_error {
 public:
  /// The exception keeps alive the `views` of the function's operands, and with them `bytes`.
  FunctionError(const std::string& message, nb::handle exception, nb::handle views,
                std::size_t bytes);
  /// None if it has been given up, to free that memory.
  nb::object exception() const;

 private:
  SharedObject frames_;  ///< See devhal/_frames.py.
};

/// Sets Python's error indicator from any C++ exception.
void set_python_error(const std::exception_ptr& error) noexcept;

}  // namespace devhal::python
