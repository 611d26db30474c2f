#pragma once

#include "core/builtin_op.h"

namespace standin::ascend {

/// Overwrites each result of a kernel that CANN's manuals do not guarantee with a wrong one. The
/// reference has run the kernel, whose operands are contiguous and have the output's shape.
void spoil_unguaranteed(const devhal::detail::BuiltinOp& kernel, bool on_310p);

}  // namespace standin::ascend
