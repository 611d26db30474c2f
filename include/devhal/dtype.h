#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace devhal {

/// Element types. Those from `int16` on are the storage dtypes, which are zeroed, copied, viewed
/// and exchanged, but have no arithmetic. The integers among them are also cast and filled.
enum class DType : std::uint8_t {
  bool_,          ///< One byte, in which any value but 0 is true.
  int8,           ///< A signed integer of 8 bits.
  uint8,          ///< An unsigned integer of 8 bits.
  int32,          ///< A signed integer of 32 bits.
  int64,          ///< A signed integer of 64 bits.
  float16,        ///< IEEE half precision. Arithmetic is done in float32, and rounded once.
  bfloat16,       ///< The upper half of a float32. Arithmetic is done as for `float16`.
  float32,        ///< IEEE single precision.
  float64,        ///< IEEE double precision.
  int16,          ///< A signed integer of 16 bits.
  uint16,         ///< An unsigned integer of 16 bits.
  uint32,         ///< An unsigned integer of 32 bits.
  uint64,         ///< An unsigned integer of 64 bits.
  complex64,      ///< A pair of float32.
  complex128,     ///< A pair of float64.
  float8_e4m3fn,  ///< 4 exponent bits and 3 mantissa bits, with no infinity.
  float8_e5m2,    ///< 5 exponent bits and 2 mantissa bits.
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

/// False for the storage dtypes.
constexpr bool has_arithmetic(DType dtype) { return dtype <= DType::float64; }
/// Whether `ops::cast` converts to and from the dtype.
constexpr bool has_casts(DType dtype) { return dtype <= DType::uint64; }
/// True for the four floating dtypes that have arithmetic.
constexpr bool is_floating(DType dtype) { return dtype >= DType::float16 && has_arithmetic(dtype); }
/// True for `complex64` and `complex128`.
constexpr bool is_complex(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128;
}

}  // namespace devhal
