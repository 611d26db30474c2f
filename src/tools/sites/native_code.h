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

/// The address to which this library will return, or 0. It follows the frame pointers of the
/// library's own frames, which costs a hundredth of what unwinding does.
std::uintptr_t native_caller() noexcept;

/// The calls that return to some addresses, with source lines if their binaries have line tables
/// and `addr2line` is installed.
std::vector<SiteInfo> locate_calls(const std::vector<std::uintptr_t>& addresses);

}  // namespace devhal::detail
