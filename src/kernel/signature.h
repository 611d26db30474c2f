#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/kernel.h"

namespace devhal::detail {

struct Signature {
  /// OpenCL promises room for the arguments of 60.
  static constexpr std::size_t kMostParameters = 48;
  static constexpr std::size_t kMostTypeLetters = 8;

  std::string name;
  std::vector<KernelParameter> parameters;
  std::string type_letters;  ///< In the order of their first use.
};

/// Reads "axpy(const T* x, T* y, float a)". Every name in the result is a C identifier. Throws
/// ValueError, which says what is wrong and where.
Signature parse_signature(std::string_view text);

}  // namespace devhal::detail
