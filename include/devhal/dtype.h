#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace devhal {

/// Element types. A `bool_` is one byte, 0 or 1.
enum class DType : std::uint8_t {
  bool_,
  int8,
  uint8,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
};

inline constexpr std::array kDTypes = {DType::bool_,    DType::int8,    DType::uint8,
                                       DType::int32,    DType::int64,   DType::float16,
                                       DType::bfloat16, DType::float32, DType::float64};

/// Bytes per element.
constexpr std::size_t itemsize(DType dtype) {
  constexpr std::array<std::uint8_t, kDTypes.size()> kSizes = {1, 1, 1, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<std::size_t>(dtype)];
}

/// NumPy's name for the type.
constexpr const char* name(DType dtype) {
  constexpr std::array kNames = {"bool",    "int8",     "uint8",   "int32",  "int64",
                                 "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<std::size_t>(dtype)];
}

constexpr bool is_floating(DType dtype) { return dtype >= DType::float16; }

}  // namespace devhal
