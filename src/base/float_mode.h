#pragma once

#include <cstdint>

namespace devhal::detail {

/// Gives the calling thread IEEE 754's default arithmetic until the end of the scope: rounding to
/// nearest, subnormal numbers kept, and no traps. Another library may have chosen otherwise for a
/// thread, and the threads that it then starts inherit the choice.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (!is_default(before_)) [[unlikely]]
      write(kDefault);
  }
  ~DefaultFloatMode() {
    if (!is_default(before_)) [[unlikely]]
      write(before_);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

  /// Whether the calling thread has that arithmetic already.
  static bool is_current() { return is_default(read()); }

 private:
#if defined(__x86_64__)
  using Word = std::uint32_t;  // MXCSR, whose lowest six bits only report exceptions.
  static constexpr Word kDefault = 0x1f80;
  static bool is_default(Word word) { return word >> 6 == kDefault >> 6; }
  static Word read() { return __builtin_ia32_stmxcsr(); }
  static void write(Word word) { __builtin_ia32_ldmxcsr(word); }
#elif defined(__aarch64__)
  using Word = std::uint64_t;  // FPCR
  static constexpr Word kDefault = 0;
  static bool is_default(Word word) { return word == kDefault; }
  static Word read() {
    Word word = 0;
    asm volatile("mrs %0, fpcr" : "=r"(word));
    return word;
  }
  static void write(Word word) { asm volatile("msr fpcr, %0" : : "r"(word) : "memory"); }
#else
  using Word = int;  // On other processors the mode is left as it is.
  static constexpr Word kDefault = 0;
  static bool is_default(Word /*word*/) { return true; }
  static Word read() { return kDefault; }
  static void write(Word /*word*/) {}
#endif

  Word before_ = read();
};

}  // namespace devhal::detail
