#pragma once

#include <cstddef>
#include <cstdint>

#include "core/builtin_op.h"

namespace devhal::test {

/// Runs a kernel whose addresses are host pointers, one element at a time. It says what each op
/// means, and shares no arithmetic with any driver.
void run_reference(const detail::BuiltinOp& kernel);

/// Holds every value of every dtype exactly.
using Number = long double;

Number read_element(const std::byte* data, DType dtype, std::int64_t index);
/// Converts as a cast does.
void write_element(std::byte* data, DType dtype, std::int64_t index, Number value);

}  // namespace devhal::test
