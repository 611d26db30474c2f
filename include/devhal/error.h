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

/// An argument has a wrong value, shape or device.
class DEVHAL_API ValueError : public Error {
 public:
  using Error::Error;
};

/// An argument has a wrong type or dtype.
class DEVHAL_API TypeError : public Error {
 public:
  using Error::Error;
};

/// An index or a range is out of bounds.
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
///
/// A failure is thrown once, at the first host wait that covers it: a wait for its stream, its
/// device, or any work that runs after it. A wait that covers several failures lists them, with the
/// first as the cause.
///
/// The bytes that the work should have written are poisoned until they are overwritten or freed:
/// reading them throws, and work that reads them is skipped and poisons its own outputs. A stream
/// that skips a launched function says so once at its own next wait, even if that failure has been
/// thrown already.
///
/// After a fault that an accelerator's vendor calls fatal, every call on that device throws, and
/// lists the latest ops (up to 16 a stream) that were in flight.
class DEVHAL_API DeviceError : public Error {
 public:
  /// `cause` is what the failed work threw, if anything.
  explicit DeviceError(const std::string& message, std::exception_ptr cause = nullptr)
      : Error(message) {
    cause_ = std::move(cause);
  }

  /// What the failed work threw, or null.
  const std::exception_ptr& cause() const noexcept { return cause_; }

 private:
  std::exception_ptr cause_;
};

/// A device's pool cannot supply a block. The call has changed nothing.
///
/// Under `ulimit -v` or `ulimit -d`, devhal leaves the last 16 MiB to the rest of the process, so
/// this is also the error when a block or a thread would take them.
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
