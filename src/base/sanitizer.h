#pragma once

#include <cstddef>
#include <cstdint>

// Weak, so that an ordinary build of the library serves a program built with AddressSanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*,
                                                                           std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                             std::size_t);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace devhal::detail {

inline bool under_address_sanitizer() { return __asan_poison_memory_region != nullptr; }

/// These two may be called only under AddressSanitizer.
inline void forbid_access(std::uintptr_t address, std::size_t bytes) {
  __asan_poison_memory_region(reinterpret_cast<void*>(address), bytes);
}
inline void allow_access(std::uintptr_t address, std::size_t bytes) {
  __asan_unpoison_memory_region(reinterpret_cast<void*>(address), bytes);
}

}  // namespace devhal::detail
