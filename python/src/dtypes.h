#pragma once

#include <optional>

#include "bindings.h"
#include "devhal/dtype.h"

namespace devhal::python {

/// NumPy, imported at first use.
nb::handle numpy();
/// True for NumPy's arrays and scalars.
bool is_numpy(nb::handle value);

/// Ours, or anything that `numpy.dtype` reads as one of ours. Throws TypeError.
DType as_dtype(const char* call, nb::handle value);
/// The same, where bytes are taken as they are, so that another byte order is refused.
DType as_native_dtype(const char* call, nb::handle value);
/// The package's one object for a dtype.
nb::handle dtype_object(DType dtype);

/// False for bfloat16 and the float8 dtypes.
constexpr bool numpy_has(DType dtype) {
  return dtype != DType::bfloat16 && dtype < DType::float8_e4m3fn;
}
/// The NumPy dtype with the same bits: an unsigned integer where NumPy lacks the dtype.
nb::handle storage_dtype(DType dtype);
/// The match for a NumPy dtype of either byte order, if there is one.
std::optional<DType> from_numpy_dtype(nb::handle dtype);

/// The class of the dtype objects.
struct DTypeObject {
  DType value;
};

}  // namespace devhal::python
