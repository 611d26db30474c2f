#pragma once

#include <exception>
#include <stdexcept>

#include "interpreter.h"

namespace devhal::python {

/// An exception from a launched function, on its way to a wait on another thread.
class FunctionError : public std::runtime_error {
 public:
  FunctionError(const std::string& message, SharedObject exception)
      : std::runtime_error(message), exception_(std::move(exception)) {}
  nb::handle exception() const { return exception_.get(); }

 private:
  SharedObject exception_;
};

/// Sets Python's error indicator from any C++ exception.
void set_python_error(const std::exception_ptr& error) noexcept;

}  // namespace devhal::python
