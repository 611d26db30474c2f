#include "tensor/promotion.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/float_mode.h"
#include "base/text.h"
#include "devhal/detail/half.h"
#include "devhal/detail/host_cast.h"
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
std::array<std::byte, 8> encode_as(const char* op, const Scalar& number, DType dtype) {
  const auto refuse = [&](auto value) {
    throw OverflowError(concat(op, ": ", value, " is out of bounds for ", name(dtype)));
  };
  const auto checked = [&](auto whole) {
    if (!std::in_range<T>(whole)) refuse(whole);
    return bytes_of(static_cast<T>(whole));
  };
  if (number.beyond_int64() != 0) return checked(number.beyond_int64());
  if (const double* real = std::get_if<double>(&number.value())) {
    if (!(*real >= -0x1p63 && *real < 0x1p64)) refuse(*real);
    if (*real >= 0x1p63) return checked(static_cast<std::uint64_t>(*real));
  }
  return checked(std::visit([](auto x) { return static_cast<std::int64_t>(x); }, number.value()));
}

[[gnu::noinline]] std::array<std::byte, 8> encode_integer(const char* op, const Scalar& number,
                                                          DType dtype) {
  switch (dtype) {
    case DType::int8: return encode_as<std::int8_t>(op, number, dtype);
    case DType::uint8: return encode_as<std::uint8_t>(op, number, dtype);
    case DType::int16: return encode_as<std::int16_t>(op, number, dtype);
    case DType::uint16: return encode_as<std::uint16_t>(op, number, dtype);
    case DType::int32: return encode_as<std::int32_t>(op, number, dtype);
    case DType::uint32: return encode_as<std::uint32_t>(op, number, dtype);
    case DType::uint64: return encode_as<std::uint64_t>(op, number, dtype);
    default: return encode_as<std::int64_t>(op, number, dtype);
  }
}

/// A number as a float or a bool, by the very loop that casts tensors.
[[gnu::noinline]] std::array<std::byte, 8> cast_number(const Scalar& number, DType dtype) {
  alignas(8) std::array<std::byte, 8> bytes{};
  const auto from = [&](auto value) {
    using Element =
        std::conditional_t<std::is_same_v<decltype(value), bool>, std::uint8_t, decltype(value)>;
    const Element element = value;
    cast_on_host(bytes.data(), dtype, &element, dtype_of<Element>(), 1);
  };
  number.beyond_int64() != 0 ? from(number.beyond_int64()) : std::visit(from, number.value());
  return bytes;
}

}  // namespace

DType promote(DType a, DType b) {
  if (a == b) return a;
  const auto [low, high] = std::minmax(a, b);
  if (!has_arithmetic(high)) return high;
  // NumPy gives int16 here, which has no arithmetic.
  if (low == DType::int8 && high == DType::uint8) return DType::int32;
  if (low == DType::float16 && high == DType::bfloat16) return DType::float32;
  if (is_floating(high) && (low == DType::int32 || low == DType::int64)) return DType::float64;
  return high;
}

DType promote(DType tensor, const Scalar& number) {
  if (is_floating(tensor) || std::holds_alternative<bool>(number.value())) return tensor;
  if (!has_arithmetic(tensor)) return tensor;
  if (std::holds_alternative<double>(number.value()) && number.beyond_int64() == 0)
    return DType::float64;
  return tensor == DType::bool_ ? DType::int64 : tensor;
}

DType other_result_type(Op op, DType promoted) {
  require_arithmetic(name(op), promoted);
  if (op == Op::div) return DType::float64;
  if (op == Op::exp) return promote(promoted, DType::float16);
  if (promoted == DType::bool_ && (op == Op::neg || op == Op::sub)) {
    throw TypeError(concat(name(op), ": not defined for bool; cast to an integer dtype first"));
  }
  return promoted;
}

bool can_store(DType result, DType target) { return kind(result) <= kind(target); }

[[gnu::noinline]] void refuse_arithmetic(const char* op, DType dtype) {
  throw TypeError(concat(op, ": ", name(dtype), " is a storage dtype, which has no arithmetic; ",
                         has_casts(dtype) ? "cast it first, as to int64 or float32"
                                          : "view() it as another dtype, or launch a function"));
}

void require_cast(const char* op, DType to, DType from) {
  if (to == from || (has_casts(to) && has_casts(from))) return;
  throw TypeError(concat(op, ": ", name(from), " cannot be converted to ", name(to), ", as ",
                         name(has_casts(to) ? from : to), " is a storage dtype with no casts; ",
                         "view() it as another dtype, or convert the values on the host"));
}

std::array<std::byte, 8> encode(const char* op, const Scalar& number, DType dtype) {
  if (!is_floating(dtype) && dtype != DType::bool_) return encode_integer(op, number, dtype);
  const auto real = std::visit([](auto x) { return static_cast<double>(x); }, number.value());
  // `real` may have rounded a large integer already, and the thread may flush tiny floats to zero.
  if (std::fabs(real) < 0x1p53 && DefaultFloatMode::is_current()) {
    if (dtype == DType::float32) return bytes_of(static_cast<float>(real));
    if (dtype == DType::float64) return bytes_of(real);
    if (dtype == DType::float16) return bytes_of(to_float16(narrow_to_odd(real)));
    if (dtype == DType::bfloat16) return bytes_of(to_bfloat16(narrow_to_odd(real)));
    return bytes_of(real != 0);
  }
  return cast_number(number, dtype);
}

}  // namespace devhal::detail
