#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace devhal {

/// Element types. A `bool_` is one byte, and any byte but 0 is true.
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
  // The storage dtypes, which are zeroed, copied, viewed and exchanged, but have no arithmetic.
  // The integers among them are also cast and filled.
  int16,
  uint16,
  uint32,
  uint64,
  complex64,
  complex128,
  float8_e4m3fn,
  float8_e5m2,
};

/// The dtypes that have arithmetic.
inline constexpr std::array kDTypes = {DType::bool_,    DType::int8,    DType::uint8,
                                       DType::int32,    DType::int64,   DType::float16,
                                       DType::bfloat16, DType::float32, DType::float64};

/// `kDTypes`, and then the storage dtypes.
inline constexpr auto kAllDTypes = [] {
  std::array<DType, static_cast<std::size_t>(DType::float8_e5m2) + 1> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

namespace detail {
inline constexpr std::array<std::uint8_t, kAllDTypes.size()> kItemSizes = {
    1, 1, 1, 4, 8, 2, 2, 4, 8, 2, 2, 4, 8, 8, 16, 1, 1};
inline constexpr std::array<const char*, kAllDTypes.size()> kDTypeNames = {
    "bool",     "int8",      "uint8",      "int32",         "int64",      "float16",
    "bfloat16", "float32",   "float64",    "int16",         "uint16",     "uint32",
    "uint64",   "complex64", "complex128", "float8_e4m3fn", "float8_e5m2"};
}  // namespace detail

/// Bytes per element.
constexpr std::size_t itemsize(DType dtype) {
  return detail::kItemSizes[static_cast<std::size_t>(dtype)];
}

/// NumPy's name for the type, or that of the ml_dtypes package where NumPy lacks it.
constexpr const char* name(DType dtype) {
  return detail::kDTypeNames[static_cast<std::size_t>(dtype)];
}

constexpr bool has_arithmetic(DType dtype) { return dtype <= DType::float64; }
/// Whether `ops::cast` converts to and from the dtype.
constexpr bool has_casts(DType dtype) { return dtype <= DType::uint64; }
/// True for the four floating dtypes that have arithmetic.
constexpr bool is_floating(DType dtype) { return dtype >= DType::float16 && has_arithmetic(dtype); }
constexpr bool is_complex(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128;
}

}  // namespace devhal
