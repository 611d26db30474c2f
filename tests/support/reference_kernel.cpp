#include "support/reference_kernel.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "devhal/detail/half.h"

namespace devhal::test {
namespace {

using detail::BuiltinOp;
using detail::Op;

static_assert(std::numeric_limits<Number>::digits >= 64);

template <class T>
T get(const std::byte* data, std::int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof value, sizeof value);
  return value;
}

template <class T>
void put(std::byte* data, std::int64_t index, T value) {
  std::memcpy(data + index * sizeof value, &value, sizeof value);
}

/// Rounds to nearest even in a narrow format, so that the conversion that follows is exact.
float round_to(Number value, int digits, int least_exponent) {
  if (value == 0 || !std::isfinite(value)) return static_cast<float>(value);
  const int unit = std::max(std::ilogb(value), least_exponent) - digits + 1;
  return static_cast<float>(std::ldexp(std::rint(std::ldexp(value, -unit)), unit));
}

/// Keeps the low bits.
void write_integer(std::byte* data, DType dtype, std::int64_t index, std::uint64_t value) {
  switch (dtype) {
    case DType::bool_: return put<std::uint8_t>(data, index, value != 0 ? 1 : 0);
    case DType::int16:
    case DType::uint16: return put(data, index, static_cast<std::uint16_t>(value));
    case DType::int32:
    case DType::uint32: return put(data, index, static_cast<std::uint32_t>(value));
    case DType::int64:
    case DType::uint64: return put(data, index, value);
    default: return put(data, index, static_cast<std::uint8_t>(value));
  }
}

std::uint64_t wrapped(Number whole) {
  if (whole >= 0) return static_cast<std::uint64_t>(whole);
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(whole));
}

template <class Integer>
std::uint64_t clamped(Number value) {
  using Limits = std::numeric_limits<Integer>;
  return std::isnan(value) ? 0 : wrapped(std::clamp<Number>(value, Limits::min(), Limits::max()));
}

template <class T>
T arithmetic(Op op, T a, T b) {
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    default: return a / b;
  }
}

void elementwise(const BuiltinOp& kernel, std::int64_t index, Number a, Number b) {
  Number result = a;
  switch (kernel.op) {
    case Op::cast: break;
    case Op::neg: result = -a; break;
    case Op::abs: result = std::fabs(a); break;
    case Op::exp: result = std::exp(a); break;
    case Op::relu: result = a < 0 ? 0 : a; break;
    case Op::maximum: result = a > b || std::isnan(a) ? a : b; break;
    default:
      if (!is_floating(kernel.dtype)) {
        return write_integer(kernel.out.pointer(), kernel.dtype, index,
                             arithmetic(kernel.op, wrapped(a), wrapped(b)));
      }
      if (kernel.dtype == DType::float64) {
        result = arithmetic(kernel.op, static_cast<double>(a), static_cast<double>(b));
      } else {
        result = arithmetic(kernel.op, static_cast<float>(a), static_cast<float>(b));
      }
  }
  if (is_floating(kernel.input_dtype) || is_floating(kernel.dtype)) {
    return write_element(kernel.out.pointer(), kernel.dtype, index, result);
  }
  write_integer(kernel.out.pointer(), kernel.dtype, index, wrapped(result));
}

/// Writes the sum over p of `a(p) * b(p)` to one element of the output.
template <class A, class B>
void write_total(const BuiltinOp& kernel, std::int64_t index, const A& a, const B& b) {
  if (is_floating(kernel.dtype)) {
    Number total = 0;
    for (std::int64_t p = 0; p < kernel.k; ++p) total += a(p) * b(p);
    write_element(kernel.out.pointer(), kernel.dtype, index, total);
  } else {
    std::uint64_t total = 0;
    for (std::int64_t p = 0; p < kernel.k; ++p) total += wrapped(a(p)) * wrapped(b(p));
    write_integer(kernel.out.pointer(), kernel.dtype, index, total);
  }
}

}  // namespace

Number read_element(const std::byte* data, DType dtype, std::int64_t index) {
  switch (dtype) {
    case DType::int8: return get<std::int8_t>(data, index);
    case DType::int32: return get<std::int32_t>(data, index);
    case DType::int64: return static_cast<Number>(get<std::int64_t>(data, index));
    case DType::float16: return detail::from_float16(get<std::uint16_t>(data, index));
    case DType::bfloat16: return detail::from_bfloat16(get<std::uint16_t>(data, index));
    case DType::float32: return get<float>(data, index);
    case DType::float64: return get<double>(data, index);
    case DType::int16: return get<std::int16_t>(data, index);
    case DType::uint16: return get<std::uint16_t>(data, index);
    case DType::uint32: return get<std::uint32_t>(data, index);
    case DType::uint64: return static_cast<Number>(get<std::uint64_t>(data, index));
    default: return get<std::uint8_t>(data, index);
  }
}

void write_element(std::byte* data, DType dtype, std::int64_t index, Number value) {
  switch (dtype) {
    case DType::bool_: return write_integer(data, dtype, index, value != 0 ? 1 : 0);
    case DType::int64: return write_integer(data, dtype, index, clamped<std::int64_t>(value));
    case DType::uint32: return write_integer(data, dtype, index, clamped<std::uint32_t>(value));
    case DType::uint64: return write_integer(data, dtype, index, clamped<std::uint64_t>(value));
    case DType::float16: return put(data, index, detail::to_float16(round_to(value, 11, -14)));
    case DType::bfloat16: return put(data, index, detail::to_bfloat16(round_to(value, 8, -126)));
    case DType::float32: return put(data, index, static_cast<float>(value));
    case DType::float64: return put(data, index, static_cast<double>(value));
    default: return write_integer(data, dtype, index, clamped<std::int32_t>(value));
  }
}

void run_reference(const BuiltinOp& kernel) {
  const std::int64_t m = kernel.m, n = kernel.n, k = kernel.k;
  for (std::int64_t step = 0, steps = kernel.steps(); step < steps; ++step) {
    std::array<std::int64_t, 2> offset{};
    std::int64_t rest = step;
    for (std::size_t axis = kernel.axes.size(); axis-- > 0; rest /= kernel.axes[axis].extent) {
      offset[0] += rest % kernel.axes[axis].extent * kernel.axes[axis].stride[0];
      offset[1] += rest % kernel.axes[axis].extent * kernel.axes[axis].stride[1];
    }
    const auto in = [&](int which, std::int64_t index) {
      const bool immediate = kernel.immediate_input == which;
      return read_element(immediate ? kernel.immediate.data() : kernel.in[which].pointer(),
                          kernel.input_dtype, offset[which] + index);
    };
    if (kernel.op < Op::sum) {
      elementwise(kernel, step, in(0, 0), input_count(kernel.op) == 2 ? in(1, 0) : 0);
      continue;
    }
    for (std::int64_t index = 0; index < m * n; ++index) {
      const std::int64_t i = index / n, j = index % n;
      if (kernel.op == Op::sum) {
        write_total(
            kernel, index, [&](std::int64_t p) { return in(0, (i * k + p) * n + j); },
            [](std::int64_t) { return Number{1}; });
      } else {
        write_total(
            kernel, step * m * n + index,
            [&](std::int64_t p) { return in(0, kernel.transpose_a ? p * m + i : i * k + p); },
            [&](std::int64_t p) { return in(1, kernel.transpose_b ? j * k + p : p * n + j); });
      }
    }
  }
}

}  // namespace devhal::test
