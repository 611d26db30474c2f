#pragma once

#include "drivers/ascend/context.h"
#include "drivers/ascend/pass.h"

// aclnn's manuals guarantee less than core/builtin_op.h promises. A route is a sequence of
// operators that gives the promised value and relies on none of these:
//
// - An integer result that does not fit its dtype. Some operators saturate, and a cast of
//   int32 to int8 holds only from -2047 to 1919.
// - A bool whose byte is neither 0 nor 1.
// - Most casts to or from int16, uint16, uint32 and uint64.
// - A cast to bool of anything but 0 and 1, or a cast from a bool that is not contiguous.
// - A cast to 16 bits from a value that float32 cannot hold, which may round twice.
// - A NaN in maximum or relu.
// - A cast between int64 and float32 on a chip of the first generation.

namespace devhal::detail::ascend {

/// Whether the operator of an elementwise op's own name gives every promised value.
bool is_direct(const Context& context, Op op, DType dtype, DType input_dtype);

/// Runs an elementwise op over views of at most `aclnn::kMostAxes` dimensions.
void run_elementwise(const Context& context, Pass& pass, Op op, const Views& views);

/// Sums over the middle axis of three.
void run_sum(const Context& context, Pass& pass, const View& in, const View& out);

}  // namespace devhal::detail::ascend
