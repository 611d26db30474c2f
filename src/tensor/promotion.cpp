#include "tensor/promotion.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/text.h"
#include "devhal/detail/half.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

/// bool, unsigned, signed, floating.
int kind(DType dtype) {
  if (is_floating(dtype)) return 3;
  return dtype == DType::bool_ ? 0 : dtype == DType::uint8 ? 1 : 2;
}

template <class T>
std::array<std::byte, 8> bytes_of(T value) {
  std::array<std::byte, 8> bytes{};
  std::memcpy(bytes.data(), &value, sizeof value);
  return bytes;
}

template <class T>
std::array<std::byte, 8> encode_integer(const char* op, const Scalar& number, DType dtype) {
  const auto refuse = [&](auto value) {
    throw OverflowError(concat(op, ": ", value, " is out of bounds for ", name(dtype)));
  };
  if (const double* real = std::get_if<double>(&number.value())) {
    if (!(*real >= -0x1p63 && *real < 0x1p63)) refuse(*real);
  }
  const auto whole =
      std::visit([](auto x) { return static_cast<std::int64_t>(x); }, number.value());
  if (!std::in_range<T>(whole)) refuse(whole);
  return bytes_of(static_cast<T>(whole));
}

}  // namespace

DType promote(DType a, DType b) {
  if (a == b) return a;
  const auto [low, high] = std::minmax(a, b);
  // NumPy gives int16 here, which we lack.
  if (low == DType::int8 && high == DType::uint8) return DType::int32;
  if (low == DType::float16 && high == DType::bfloat16) return DType::float32;
  if (is_floating(high) && (low == DType::int32 || low == DType::int64)) return DType::float64;
  return high;
}

DType promote(DType tensor, const Scalar& number) {
  if (is_floating(tensor) || std::holds_alternative<bool>(number.value())) return tensor;
  if (std::holds_alternative<double>(number.value())) return DType::float64;
  return tensor == DType::bool_ ? DType::int64 : tensor;
}

DType result_type(Op op, DType promoted) {
  if (is_floating(promoted)) return promoted;
  if (op == Op::div) return DType::float64;
  if (op == Op::exp) return promote(promoted, DType::float16);
  if (promoted == DType::bool_ && (op == Op::neg || op == Op::sub)) {
    throw TypeError(concat(name(op), ": not defined for bool; cast to an integer dtype first"));
  }
  return promoted;
}

bool can_store(DType result, DType target) { return kind(result) <= kind(target); }

std::array<std::byte, 8> encode(const char* op, const Scalar& number, DType dtype) {
  const auto real = std::visit([](auto x) { return static_cast<double>(x); }, number.value());
  switch (dtype) {
    case DType::bool_: return bytes_of(real != 0);
    case DType::int8: return encode_integer<std::int8_t>(op, number, dtype);
    case DType::uint8: return encode_integer<std::uint8_t>(op, number, dtype);
    case DType::int32: return encode_integer<std::int32_t>(op, number, dtype);
    case DType::int64: return encode_integer<std::int64_t>(op, number, dtype);
    case DType::float16: return bytes_of(to_float16(narrow_to_odd(real)));
    case DType::bfloat16: return bytes_of(to_bfloat16(narrow_to_odd(real)));
    case DType::float32: return bytes_of(static_cast<float>(real));
    case DType::float64: break;
  }
  return bytes_of(real);
}

}  // namespace devhal::detail
