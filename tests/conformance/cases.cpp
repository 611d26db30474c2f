#include "conformance/cases.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/text.h"

namespace devhal::test {
namespace {

using detail::BuiltinOp;
using detail::concat;
using detail::Op;

/// A linear congruential generator, whose high bits are good enough.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed * 0x9e3779b97f4a7c15U) {}
  std::uint64_t bits(int count) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return state_ >> (64 - count);
  }
  Number unit() { return static_cast<Number>(bits(60)) * 0x1p-60L; }

 private:
  std::uint64_t state_;
};

template <class Make>
Bytes generate(DType dtype, std::int64_t count, const Make& make) {
  Bytes bytes(count * itemsize(dtype));
  for (std::int64_t i = 0; i < count; ++i) write_element(bytes.data(), dtype, i, make());
  return bytes;
}

/// Integers take their whole range, and `share` of the booleans are true.
Bytes random_elements(DType dtype, std::int64_t count, std::uint64_t seed, bool exact,
                      double share = 0.5) {
  Random random(seed);
  if (dtype == DType::bool_) return generate(dtype, count, [&] { return random.unit() < share; });
  if (!is_floating(dtype)) return random_bytes(count * itemsize(dtype), seed);
  if (exact)
    return generate(dtype, count, [&] { return static_cast<Number>(random.bits(3)) - 3.5; });
  return generate(dtype, count, [&] { return random.unit() * 20 - 10; });
}

std::int64_t size_of(const Shape& shape) {
  std::int64_t size = 1;
  for (const std::int64_t extent : shape) size *= extent;
  return size;
}

/// Sets the axes that broadcast two inputs, whose steps start at `unit`.
void set_axes(BuiltinOp& kernel, const Shape& out, const Shape& a, const Shape& b,
              std::array<std::int64_t, 2> unit) {
  for (std::size_t i = out.size(); i-- > 0; unit[0] *= a[i], unit[1] *= b[i]) {
    if (out[i] == 1) continue;
    const detail::Axis axis{out[i], {a[i] == 1 ? 0 : unit[0], b[i] == 1 ? 0 : unit[1]}};
    if (!kernel.axes.empty()) {
      detail::Axis& inner = kernel.axes.back();
      if (axis.stride[0] == inner.stride[0] * inner.extent &&
          axis.stride[1] == inner.stride[1] * inner.extent) {
        inner.extent *= axis.extent;
        continue;
      }
    }
    kernel.axes.push_back(axis);
  }
  std::reverse(kernel.axes.begin(), kernel.axes.end());
}

Case make_case(Op op, DType dtype, DType input_dtype) {
  Case result;
  result.kernel.op = op;
  result.kernel.dtype = dtype;
  result.kernel.input_dtype = input_dtype;
  return result;
}

Case map_case(Op op, DType dtype, DType input_dtype, const Shape& out, const Shape& a, Shape b) {
  Case result = make_case(op, dtype, input_dtype);
  if (input_count(op) == 1) b.assign(out.size(), 1);
  set_axes(result.kernel, out, a, b, {1, 1});
  if (result.kernel.axes.empty()) result.kernel.axes.push_back({1, {0, 0}});
  result.in[0] = random_elements(input_dtype, size_of(a), 1, false);
  if (input_count(op) == 2) result.in[1] = random_elements(input_dtype, size_of(b), 2, false);
  if (op == Op::exp) result.ulps = itemsize(dtype) == 2 ? 1 : 3;
  return result;
}

std::uint64_t bits_of(const Bytes& bytes, DType dtype, std::size_t index) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * itemsize(dtype)], itemsize(dtype));
  return bits;
}

std::string show(Number value) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%.20Lg", value);
  return text.data();
}

}  // namespace

bool same(const Bytes& a, const Bytes& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size()) == 0;
}

Bytes random_bytes(std::size_t count, std::uint64_t seed) {
  Random random(seed);
  Bytes bytes(count);
  for (std::size_t i = 0; i < count; i += 6) {
    const std::uint64_t bits = random.bits(48);
    std::memcpy(&bytes[i], &bits, std::min<std::size_t>(6, count - i));
  }
  return bytes;
}

Bytes elements(DType dtype, const std::vector<Number>& values) {
  auto next = values.begin();
  return generate(dtype, std::ssize(values), [&] { return *next++; });
}

Bytes special_elements(DType dtype) {
  using Exact = std::numeric_limits<Number>;
  using Double = std::numeric_limits<double>;
  using Float = std::numeric_limits<float>;
  std::vector<Number> values = {
      0, 0.5, 1, 1.5, 2.5, 127, 128, 255, 256.5, Exact::infinity(), Exact::quiet_NaN(),
      // The ends of each type's range, and of exp's.
      0x1p31L - 1, 0x1p31L, 0x1p32L + 3, 0x1p63L - 1, 0x1p63L, 65504, 65519, 65520, Float::max(),
      Double::max(), 0x1p-14L, 0x1p-24L, 0x1p-25L, Float::min(), Float::denorm_min(), Double::min(),
      Double::denorm_min(), 11.1L, 17, 88.7L, 88.8L, 100, 104, 709.7L, 709.9L, 740, 746,
      // Ties, and values that rounding twice would take for ties.
      1 + 0x1p-11L, 1 + 0x3p-11L, 1 + 0x1p-8L, 1 + 0x1p-11L + 0x1p-40L, 1 + 0x1p-8L + 0x1p-40L,
      1 + 0x3p-8L - 0x1p-40L, 0x1p30L + 0x1p22L + 1, 0x1p60L + 0x1p52L + 1, 0x1p60L + 0x1p36L + 1};
  for (std::size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return elements(dtype, values);
}

Bytes full_precision_elements(DType dtype, std::int64_t count, std::uint64_t seed) {
  Random random(seed);
  return generate(dtype, count, [&] { return 1 + random.unit(); });
}

bool is_defined(Op op, DType dtype) {
  if (op == Op::exp || op == Op::div) return is_floating(dtype);
  return dtype != DType::bool_ || (op != Op::neg && op != Op::sub);
}

Case& Case::with_immediate(int input) {
  kernel.immediate_input = static_cast<std::int8_t>(input);
  std::memcpy(kernel.immediate.data(), in[input].data(), itemsize(kernel.input_dtype));
  in[input].clear();
  return *this;
}

std::size_t Case::output_bytes() const {
  return kernel.steps() * kernel.m * kernel.n * itemsize(kernel.dtype);
}

Bytes Case::expected() const {
  Bytes out(output_bytes());
  BuiltinOp on_host = kernel;
  on_host.out = detail::address_of(out.data());
  on_host.in = {detail::address_of(in[0].data()), detail::address_of(in[1].data())};
  run_reference(on_host);
  return out;
}

std::string Case::difference(const Bytes& actual, const Bytes& wanted) const {
  if (same(actual, wanted)) return "";
  const DType dtype = kernel.dtype;
  const bool zeros_are_alike = kernel.op == Op::relu || kernel.op >= Op::maximum;
  for (std::int64_t i = 0; i * itemsize(dtype) < wanted.size(); ++i) {
    const std::uint64_t x = bits_of(actual, dtype, i), y = bits_of(wanted, dtype, i);
    if (x == y) continue;
    const Number got = read_element(actual.data(), dtype, i);
    const Number want = read_element(wanted.data(), dtype, i);
    if ((std::isnan(got) && std::isnan(want)) || (zeros_are_alike && got == want)) continue;
    const bool finite = std::isfinite(got) && std::isfinite(want);
    if (finite && std::max(x, y) - std::min(x, y) <= static_cast<std::uint64_t>(ulps)) continue;
    return concat(describe(), ": element ", i, " is ", show(got), ", not ", show(want));
  }
  return "";
}

std::string Case::describe() const {
  std::string text =
      concat(name(kernel.op), " ", name(kernel.input_dtype), " -> ", name(kernel.dtype), ", axes");
  for (const detail::Axis& axis : kernel.axes) {
    text += concat(" ", axis.extent, "(", axis.stride[0], ",", axis.stride[1], ")");
  }
  if (kernel.op < Op::sum) return text;
  return concat(text, ", m k n ", kernel.m, " ", kernel.k, " ", kernel.n,
                kernel.transpose_a ? ", a transposed" : "",
                kernel.transpose_b ? ", b transposed" : "");
}

Case elementwise_case(Op op, DType dtype, const Shape& out, const Shape& a, const Shape& b) {
  return map_case(op, dtype, dtype, out, a, b);
}

Case cast_case(DType to, DType from, const Shape& out, const Shape& in) {
  return map_case(Op::cast, to, from, out, in, {});
}

Case special_case(Op op, DType dtype, DType input_dtype) {
  const Bytes values = special_elements(input_dtype);
  const auto count = static_cast<std::int64_t>(values.size() / itemsize(input_dtype));
  const std::int64_t rows = input_count(op) == 2 ? count : 1;
  Case result = map_case(op, dtype, input_dtype, {rows, count}, {1, count}, {rows, 1});
  for (int i = 0; i < input_count(op); ++i) result.in[i] = values;
  return result;
}

Case sum_case(DType dtype, DType input_dtype, std::int64_t m, std::int64_t k, std::int64_t n) {
  Case result = make_case(Op::sum, dtype, input_dtype);
  result.kernel.m = m;
  result.kernel.k = k;
  result.kernel.n = n;
  result.in[0] = random_elements(input_dtype, m * k * n, 3, true);
  return result;
}

Case matmul_case(DType dtype, std::int64_t m, std::int64_t k, std::int64_t n, int transposes,
                 const Shape& batch_a, const Shape& batch_b) {
  Case result = make_case(Op::matmul, dtype, dtype);
  result.kernel.m = m;
  result.kernel.k = k;
  result.kernel.n = n;
  result.kernel.transpose_a = (transposes & 1) != 0;
  result.kernel.transpose_b = (transposes & 2) != 0;
  Shape batch = batch_a;
  for (std::size_t i = 0; i < batch.size(); ++i) batch[i] = std::max(batch[i], batch_b[i]);
  set_axes(result.kernel, batch, batch_a, batch_b, {m * k, k * n});
  const double share = 0.8 / std::sqrt(static_cast<double>(k));  // Half of the results are true.
  result.in[0] = random_elements(dtype, size_of(batch_a) * m * k, 4, true, share);
  result.in[1] = random_elements(dtype, size_of(batch_b) * k * n, 5, true, share);
  return result;
}

std::vector<DType> sum_dtypes(DType input) {
  if (!is_floating(input)) return {DType::int64};
  if (itemsize(input) == 2) return {input, DType::float32};
  return {input};
}

}  // namespace devhal::test
