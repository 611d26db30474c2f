#pragma once

#include "drivers/cpu/simd/loops.h"

namespace devhal::test {

/// The baseline loops, but with float32 matmuls in AVX-512's tile shape. The compiler builds the
/// vectors from narrow ones, so any machine can check that shape.
const detail::cpu::Loops& emulated_wide_loops();

}  // namespace devhal::test
