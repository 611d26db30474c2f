#pragma once

#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

#include "devhal/export.h"

namespace devhal {

/// The base of everything that devhal throws. Each child is Python's exception of that name.
class DEVHAL_API Error : public std::runtime_error {
 public:
  /// The message becomes `last_error()`.
  explicit Error(const std::string& message);
};

class DEVHAL_API ValueError : public Error {
 public:
  using Error::Error;
};

class DEVHAL_API TypeError : public Error {
 public:
  using Error::Error;
};

class DEVHAL_API IndexError : public Error {
 public:
  using Error::Error;
};

/// An integer does not fit the dtype that it must take.
class DEVHAL_API OverflowError : public Error {
 public:
  using Error::Error;
};

/// A wait ran out of time. The work goes on, and the wait can be repeated.
class DEVHAL_API TimeoutError : public Error {
 public:
  using Error::Error;
};

/// Queued work failed, or a device cannot do what was asked.
class DEVHAL_API DeviceError : public Error {
 public:
  explicit DeviceError(const std::string& message, std::exception_ptr cause = nullptr)
      : Error(message) {
    cause_ = std::move(cause);
  }

  /// What the failed work threw, or null.
  const std::exception_ptr& cause() const noexcept { return cause_; }

 private:
  std::exception_ptr cause_;
};

class DEVHAL_API OutOfMemoryError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// Under `Hazards::check`, work that no wait orders after other work on the same bytes. It has not
/// been queued.
class DEVHAL_API RaceError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

}  // namespace devhal
