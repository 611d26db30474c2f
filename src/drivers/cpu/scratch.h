#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/builtin_op.h"

namespace devhal::detail::cpu {

/// A kernel's working memory, aligned to a cache line. A small amount lives on the stack, and a
/// middling one is recycled among all threads, so that a new stream touches no new pages.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes) noexcept
      : bytes_(bytes), data_(bytes <= kLocal ? local_.data() : take()) {}
  ~Scratch() {
    if (bytes_ > kLocal) give_back();
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Null if there was not enough memory.
  std::byte* data() const { return data_; }

 private:
  static constexpr std::int64_t kLocal = 16 << 10;

  std::byte* take() const noexcept;
  void give_back() noexcept;

  alignas(64) std::array<std::byte, kLocal> local_;
  std::int64_t bytes_;
  std::byte* data_;
};

[[noreturn]] void throw_no_scratch(Op op, std::int64_t bytes);

}  // namespace devhal::detail::cpu
