#pragma once

/// Marks the public API. Everything else in the library is hidden.
#define DEVHAL_API __attribute__((visibility("default")))
/// For wrappers, so that reports name their caller's line even in a build that is not optimised.
#define DEVHAL_INLINE [[gnu::always_inline]] inline
