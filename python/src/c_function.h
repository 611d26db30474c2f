#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "bindings.h"

namespace devhal::python {

/// What a launch needs to know of a ctypes function or a Numba cfunc. Reading that from ctypes
/// costs several launches, so it is kept.
struct CFunction {
  /// Read at each launch, since a ctypes function may be a view of memory that changes.
  std::uintptr_t address() const;

  nb::object callable;
  nb::object pointer;   ///< The ctypes function that it is or has.
  nb::object argtypes;  ///< May be None.
  nb::object restype;
  std::string
      letters;  ///< Each parameter's `struct` letter: 'P' for any pointer, 0 for a structure.
  std::string name;
};

/// Null for any other callable. Throws TypeError for one that no stream can call. The table keeps a
/// reference until no other is left, so a stream can drop its own without the GIL.
std::shared_ptr<const CFunction> as_c_function(nb::handle callable);

}  // namespace devhal::python
