#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Finding and naming the native code that called this library.

namespace devhal::detail {

struct SiteInfo {
  /// A source file. For native code without line tables, its binary and an offset.
  std::string file;
  int line = 0;  ///< 0 if it is not known.
  std::string function;
};

/// Where on this thread's stack the address is kept to which this library will return, or null. It
/// follows the frame pointers of the library's own frames, which costs a hundredth of unwinding.
const std::uintptr_t* native_return_slot() noexcept;

struct NativeFrame {
  std::uintptr_t address;  ///< Where the frame's function goes on, once its callee returns.
  std::uint32_t words;     ///< From that return address on the stack to the next, or 0 if unknown.
};

/// Up to `count` frames outwards from a return slot of this thread, found by unwinding.
std::vector<NativeFrame> unwind_from(const std::uintptr_t* slot, std::size_t count);
/// How many words of this thread's stack lie from `slot` outwards. 0 on any other stack.
std::size_t words_from(const std::uintptr_t* slot) noexcept;

/// The source of a call: the lines of each function that was inlined there, innermost first.
struct CallSource {
  std::vector<SiteInfo> lines;  ///< Never empty.
  bool in_library = false;      ///< It is all code of devhal, or of the C or C++ library.
};

/// The calls that return to some addresses, with source lines if their binaries have line tables
/// and `addr2line` is installed.
std::vector<CallSource> locate_calls(const std::vector<std::uintptr_t>& addresses);

}  // namespace devhal::detail
