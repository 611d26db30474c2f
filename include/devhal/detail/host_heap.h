#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "devhal/export.h"

// The pool of cpu(0) behind malloc's interface, for libraries that compute on the host by
// themselves. No stream has anything to do with this memory. Any thread may call.
// For the front ends that ship with the library; not a stable interface.

namespace devhal::detail::host_heap {

/// Every block starts at a multiple of this.
inline constexpr std::size_t kAlignment = 256;

/// A library does better to keep smaller arrays in its own heap. In the pool, each would take 512
/// bytes and a record.
inline constexpr std::size_t kSmallest = 1024;

/// False for most pointers that are not from here, at no cost.
inline bool may_hold(const void* data) {
  return data != nullptr && reinterpret_cast<std::uintptr_t>(data) % kAlignment == 0;
}

/// `bytes` is not 0. Each throws OutOfMemoryError.
DEVHAL_API void* allocate(std::size_t bytes);
/// The same for a tensor, which joins the caller's `MemPool`. Null for one that is in none and is
/// too small, or empty.
DEVHAL_API void* allocate_tensor(std::size_t bytes);
/// Pages that were never touched stay so.
DEVHAL_API void* allocate_zeroed(std::size_t bytes);
/// As realloc does. Null, with nothing done, if the block is not from here.
DEVHAL_API void* resize(void* data, std::size_t bytes);
/// False, with nothing done, if the block is not from here. Otherwise `last_use` is called before
/// another thread can be given the block.
DEVHAL_API bool free(void* data, void (*last_use)(void* data) = nullptr) noexcept;

/// Writes later allocations and their frees to a file, in the form that `devhal replay` reads.
/// Each throws ValueError if the file cannot be written.
DEVHAL_API void start_trace(const std::string& path);
DEVHAL_API void finish_trace();

}  // namespace devhal::detail::host_heap
