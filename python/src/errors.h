#pragma once

#include <exception>
#include <stdexcept>

#include "interpreter.h"

namespace devhal::python {

/// An exception from a launched function, on its way to a wait on another thread.
class FunctionError : public std::runtime_error {
 public:
  /// `bytes` is the memory of the function's operands, which its traceback keeps alive.
  FunctionError(const std::string& message, nb::handle exception, std::size_t bytes);
  nb::handle exception() const { return exception_.get(); }

 private:
  SharedObject exception_;
  SharedObject frames_;
};

/// Sets Python's error indicator from any C++ exception.
void set_python_error(const std::exception_ptr& error) noexcept;

}  // namespace devhal::python
