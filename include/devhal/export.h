#pragma once

/// Marks the public API. Everything else in the library is hidden.
#define DEVHAL_API __attribute__((visibility("default")))
