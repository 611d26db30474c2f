#pragma once

#include <cstddef>
#include <cstdint>

namespace devhal::detail {

/// A place in a device's memory: what its driver handed out, and a byte offset into that.
struct Address {
  std::uintptr_t handle = 0;
  std::size_t offset = 0;

  /// For drivers whose handles are pointers.
  std::uintptr_t flat() const { return handle + offset; }
  template <class T = std::byte>
  T* pointer() const {
    return reinterpret_cast<T*>(flat());
  }

  Address operator+(std::size_t bytes) const { return {handle, offset + bytes}; }
  friend bool operator==(const Address&, const Address&) = default;
};

inline Address address_of(const void* pointer) {
  return {reinterpret_cast<std::uintptr_t>(pointer), 0};
}

}  // namespace devhal::detail
