#pragma once

// Each instruction set has a source file that includes this header, switches the compiler's
// target, and then includes the loops into a namespace of its own.
//
// Everything that the loops share with other code is included here, before the switch. An inline
// function compiled after it could be the copy that the linker keeps for the whole library, and
// would crash older processors. For the same reason these files get no -m flags.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "devhal/detail/half.h"
#include "drivers/cpu/simd/loops.h"

#define DEVHAL_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define DEVHAL_TARGET_BEGIN(features) \
  DEVHAL_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define DEVHAL_TARGET_END DEVHAL_PRAGMA(clang attribute pop)
#else
#define DEVHAL_TARGET_BEGIN(features) \
  DEVHAL_PRAGMA(GCC push_options) DEVHAL_PRAGMA(GCC target(features))
#define DEVHAL_TARGET_END DEVHAL_PRAGMA(GCC pop_options)
#endif
