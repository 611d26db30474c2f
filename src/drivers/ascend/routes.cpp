#include "drivers/ascend/routes.h"

#include <bit>
#include <cstring>
#include <limits>

namespace devhal::detail::ascend {
namespace {

using enum DType;

Operator operator_for(Op op) {
  using enum Operator;
  constexpr std::array kOperators = {cast, neg, abs, exp, relu, add, sub, mul, div, maximum};
  static_assert(kOperators.size() == static_cast<std::size_t>(Op::sum));
  return kOperators[static_cast<std::size_t>(op)];
}

/// One part of each element, as a narrower dtype. Part 0 has the lowest bits, so it is the integer
/// wrapped to that dtype.
View part_of(View x, DType dtype, std::size_t part = 0) {
  static_assert(std::endian::native == std::endian::little);
  const auto parts = static_cast<std::int64_t>(itemsize(x.dtype) / itemsize(dtype));
  for (auto& dimension : x.dimensions) dimension.stride *= parts;
  x.address += part * itemsize(dtype);
  x.dtype = dtype;
  return x;
}

Step plain_cast(const View& x, DType to) { return {Operator::cast, to, {x}}; }
Step copy(const View& x) { return plain_cast(x, x.dtype); }
Step binary(Operator op, const View& a, const View& b) {
  return {op, op >= Operator::greater_equal ? bool_ : a.dtype, {a, b}};
}
Step where(const View& condition, const View& yes, const View& no) {
  return {Operator::where, yes.dtype, {condition, yes, no}};
}

/// Each route queues all but its last step, and returns that one. So only the last step writes to
/// the output, which may be an input.
class Routes {
 public:
  Routes(const Context& context, Pass& pass) : context_(context), pass_(pass) {}

  Step elementwise(Op op, DType dtype, const View& a, const View& b) {
    if (is_direct(context_, op, dtype, a.dtype)) return {operator_for(op), dtype, {a, b}};
    if (op == Op::cast) return cast(a, dtype);
    if (is_floating(dtype)) return op == Op::relu ? relu(a) : maximum(a, b);
    if (dtype == bool_ && input_count(op) == 2) {
      return binary(op == Op::mul ? Operator::mul : Operator::maximum, truth(a), truth(b));
    }
    if ((dtype == bool_ || dtype == uint8) && (op == Op::abs || op == Op::relu)) {
      return copy(part_of(a, uint8));
    }
    if (dtype == int64) return in_halves(op, a, b);
    // No result overflows the next wider dtype, and its low part is the wrapped one.
    const DType wide = dtype == int32 ? int64 : int32;
    Step step{operator_for(op), wide, {converted(a, wide)}};
    if (input_count(op) == 2) step.in[1] = converted(b, wide);
    return copy(part_of(pass_.keep(step), dtype));
  }

  void sum(const View& in, const View& out) {
    const auto total = [&](const View& terms, DType dtype) {
      View result = pass_.temporary(dtype, out);
      pass_.sum(terms, result);
      return result;
    };
    if (itemsize(out.dtype) == 2) {  // aclnn promises no more precision than the result has.
      return pass_.write(plain_cast(total(in, float32), out.dtype), out);
    }
    if (in.dtype == bool_) return pass_.sum(truth(in), out);
    if (in.dtype != int64) return pass_.sum(in, out);
    const View low = apply(Operator::bit_and, in, constant(int64, std::int64_t{0xffffffff}, in));
    pass_.write(join({total(low, int64), total(part_of(in, int32, 1), int64)}), out);
  }

 private:
  /// The number `low + high * 2^32`, as two int64s.
  struct Halves {
    View low, high;
  };

  template <class T>
  View constant(DType dtype, T number, const View& like) {
    Value value{};
    std::memcpy(value.data(), &number, sizeof number);
    return pass_.constant(dtype, value, like);
  }
  View zero(const View& like) { return pass_.constant(like.dtype, {}, like); }
  View apply(Operator op, const View& a, const View& b) { return pass_.keep(binary(op, a, b)); }
  View converted(const View& x, DType to) { return pass_.keep(elementwise(Op::cast, to, x, {})); }

  /// Bools whose bytes are all 0 or 1.
  View truth(const View& x) { return converted(part_of(x, uint8), bool_); }

  /// The same numbers in a wider dtype that aclnn computes in, for int16, uint16 and uint32.
  View widened(const View& x) {
    if (x.dtype == int16) return converted(x, int32);
    const View extended = converted(part_of(x, x.dtype == uint16 ? int16 : int32), int64);
    const std::int64_t mask = x.dtype == uint16 ? 0xffff : 0xffffffff;
    return apply(Operator::bit_and, extended, constant(int64, mask, x));
  }

  Step cast(const View& x, DType to) {
    if (x.dtype == bool_) {
      return elementwise(Op::cast, to == bool_ ? uint8 : to,
                         part_of(to == bool_ ? x : truth(x), uint8), {});
    }
    if (x.dtype == uint64 && to == float64) {  // Both terms are exact, so only their sum rounds.
      const View high = converted(part_of(x, uint32, 1), float64);
      return binary(Operator::add, apply(Operator::mul, high, constant(float64, 0x1p32, x)),
                    converted(part_of(x, uint32), float64));
    }
    if (x.dtype == uint64 && !is_floating(to))
      return elementwise(Op::cast, to, part_of(x, int64), {});
    if (!has_arithmetic(x.dtype) && x.dtype != uint64)
      return elementwise(Op::cast, to, widened(x), {});
    if (to == bool_) return binary(Operator::not_equal, x, zero(x));
    if (!is_floating(to)) {
      if (is_floating(x.dtype)) return to_integer(x, to);
      return copy(part_of(itemsize(to) > itemsize(x.dtype) ? converted(x, int64) : x, to));
    }
    // An int32 that float32 cannot hold is infinite in float16 either way.
    if (x.dtype == int32 && to == float16) return plain_cast(converted(x, float32), to);
    if (x.dtype != float64) return elementwise(Op::cast, to, widened_for_rounding(x), {});
    // float32 holds the 13 bits that stay, which are two more than float16 has.
    return plain_cast(converted(rounded_to_odd(x, 40), float32), to);
  }

  /// Clears the lowest `count` bits of 64, and sets the next bit if any of them was set. Rounding
  /// that to at least two bits fewer gives what rounding `x` gives.
  View rounded_to_odd(const View& x, int count) {
    const View bits = part_of(x, int64);
    const std::int64_t ones = (std::int64_t{1} << count) - 1;
    const View mask = constant(int64, ones, x);
    const View carry = apply(Operator::add, apply(Operator::bit_and, bits, mask), mask);
    const View marked = apply(Operator::bit_or, bits, carry);
    return part_of(apply(Operator::bit_and, marked, constant(int64, ~ones, x)), x.dtype);
  }

  /// A float64 that rounds to every narrower float as the integer `x` does.
  View widened_for_rounding(const View& x) {
    View nearest = converted(x, float64);
    if (itemsize(x.dtype) != 8) return nearest;
    const View size = pass_.keep({Operator::abs, float64, {nearest}});
    const View inexact = apply(Operator::greater_equal, size, constant(float64, 0x1p53, x));
    return pass_.keep(where(inexact, converted(rounded_to_odd(x, 11), float64), nearest));
  }

  Step to_uint32(const View& x) {
    const View whole = apply(Operator::maximum, converted(x, int64), constant(int64, 0, x));
    const View most = constant(int64, std::int64_t{UINT32_MAX}, x);
    return copy(part_of(pass_.keep(where(apply(Operator::greater_equal, whole, most), most, whole)),
                        uint32));
  }

  /// Numbers from 2^63 on are converted without their top bit. `x` is float64.
  Step to_uint64(const View& x) {
    const View top = constant(float64, 0x1p63, x);
    const View large = apply(Operator::greater_equal, x, top);
    const View rest = pass_.keep(where(large, apply(Operator::sub, x, top), x));
    const View whole = apply(Operator::maximum, converted(rest, int64), constant(int64, 0, x));
    return where(large, apply(Operator::bit_or, whole, constant(int64, INT64_MIN, x)), whole);
  }

  Step to_integer(View x, DType to) {
    if (to == uint32) return to_uint32(x);
    if (to == uint64) return to_uint64(converted(x, float64));
    if (to == int64 && context_.first_generation() && x.dtype != float64) x = converted(x, float64);
    if (itemsize(x.dtype) == 2) x = converted(x, float32);
    if (to == int64) return clamped<std::int64_t>(x, int64);
    const Step step = clamped<std::int32_t>(x, int32);
    return to == int32 ? step : copy(part_of(pass_.keep(step), to));
  }

  /// aclnnCast gives 0 for a NaN, which neither comparison replaces.
  template <class Integer>
  Step clamped(const View& x, DType to) {
    using Limits = std::numeric_limits<Integer>;
    const auto bound = [&](double value) {
      return x.dtype == float64 ? constant(float64, value, x)
                                : constant(float32, static_cast<float>(value), x);
    };
    constexpr auto kLeast = static_cast<double>(Limits::min());
    const View above = apply(Operator::greater_equal, x, bound(-kLeast));
    const View below = apply(Operator::greater_equal, bound(kLeast), x);
    const View truncated = pass_.keep(plain_cast(x, to));
    const View capped = pass_.keep(where(above, constant(to, Limits::max(), x), truncated));
    return where(below, constant(to, Limits::min(), x), capped);
  }

  Step relu(const View& x) {
    const View floor = zero(x);
    return where(apply(Operator::greater_equal, floor, x), floor, x);
  }

  /// A comparison with a NaN is false, so `larger` is `a` if either is one.
  Step maximum(const View& a, const View& b) {
    const View larger = pass_.keep(where(apply(Operator::greater_equal, b, a), b, a));
    return where(apply(Operator::greater_equal, b, b), larger, b);
  }

  /// Arithmetic on int64, which has no wider dtype.
  Step in_halves(Op op, const View& a, const View& b) {
    if (op == Op::abs) {
      const View negated = pass_.keep(in_halves(Op::neg, a, {}));
      return where(apply(Operator::greater_equal, a, zero(a)), a, negated);
    }
    const Halves x = split(a);
    if (op == Op::neg) {
      const auto negated = [&](const View& v) { return pass_.keep({Operator::neg, int64, {v}}); };
      return join({negated(x.low), negated(x.high)});
    }
    const Halves y = split(b);
    const View low = apply(operator_for(op), x.low, y.low);
    if (op != Op::mul) return join({low, apply(operator_for(op), x.high, y.high)});
    // Only 32 bits of each cross product count, and two whole ones could overflow.
    const View first = converted(part_of(apply(Operator::mul, x.low, y.high), int32), int64);
    return join({low, apply(Operator::add, first, apply(Operator::mul, x.high, y.low))});
  }

  /// Halves that are each at most 2^31 in size.
  Halves split(const View& x) {
    const View low = converted(part_of(x, int32), int64);
    const View borrow = converted(part_of(low, int32, 1), int64);  // -1 where `low` is negative.
    return {low, apply(Operator::sub, converted(part_of(x, int32, 1), int64), borrow)};
  }

  /// Wraps the number to 64 bits. It overwrites `low`, which is a temporary of the result's shape.
  Step join(const Halves& x) {
    const View upper = part_of(x.low, int32, 1);
    const View high = apply(Operator::add, x.high, converted(upper, int64));
    pass_.write(copy(part_of(high, int32)), upper);
    return copy(x.low);
  }

  const Context& context_;
  Pass& pass_;
};

bool is_direct_cast(const Context& context, DType to, DType from) {
  if (from == bool_ || to == bool_) return false;
  if (from == to) return true;
  if (!has_arithmetic(from) || !has_arithmetic(to)) return from == int16 && to == int32;
  if (!is_floating(to)) return !is_floating(from) && itemsize(to) > itemsize(from);
  if (itemsize(to) == 2) return itemsize(from) <= 2 || from == float32;
  return from != int64 || to != float32 || !context.first_generation();
}

}  // namespace

bool is_direct(const Context& context, Op op, DType dtype, DType input_dtype) {
  switch (op) {
    case Op::cast: return is_direct_cast(context, dtype, input_dtype);
    case Op::maximum: return !is_floating(dtype) && dtype != bool_;
    case Op::relu: return dtype == int8 || dtype == int32 || dtype == int64;
    default: return is_floating(dtype);
  }
}

void run_elementwise(const Context& context, Pass& pass, Op op, const Views& views) {
  pass.write(Routes(context, pass).elementwise(op, views[2].dtype, views[0], views[1]), views[2]);
}

void run_sum(const Context& context, Pass& pass, const View& in, const View& out) {
  Routes(context, pass).sum(in, out);
}

}  // namespace devhal::detail::ascend
