#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

#include "core/kernel.h"

namespace devhal::detail::cpu {

/// A kernel's working memory, aligned to a cache line. A small amount lives on the stack.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes) noexcept
      : data_(bytes <= kLocal ? local_.data() : take(static_cast<std::size_t>(bytes))) {}
  ~Scratch() {
    if (data_ != local_.data()) ::operator delete(data_, kAlignment);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Null if there was not enough memory.
  std::byte* data() const { return data_; }

 private:
  static constexpr std::int64_t kLocal = 32 << 10;
  static constexpr std::align_val_t kAlignment{64};

  static std::byte* take(std::size_t bytes) {
    return static_cast<std::byte*>(::operator new(bytes, kAlignment, std::nothrow));
  }

  alignas(64) std::array<std::byte, kLocal> local_;
  std::byte* data_;
};

[[noreturn]] void throw_no_scratch(Op op, std::int64_t bytes);

}  // namespace devhal::detail::cpu
