#pragma once

#include <cstddef>
#include <cstdint>

// An ordinary store first reads its cache line from memory. For an output that is too large to
// stay in the cache, that is wasted bandwidth, and streaming stores avoid it.

namespace devhal::detail::cpu {

#if defined(__x86_64__)
inline constexpr std::int64_t kStreamedBytes = std::int64_t{32} << 20;
#else
inline constexpr std::int64_t kStreamedBytes = INT64_MAX;  // Arm cores notice such runs themselves.
#endif

/// How far the next cache line starts from `address`; 0 if one starts there.
inline std::int64_t bytes_to_line(const std::byte* address) {
  return static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(address) % 64);
}

/// A memcpy that bypasses the cache for the whole lines of `to`.
void stream_bytes(std::byte* to, const std::byte* from, std::int64_t bytes);
/// Orders the calling thread's streamed bytes before its later stores.
void end_streaming();

}  // namespace devhal::detail::cpu
