#pragma once

#include "drivers/cpu/simd/cast.h"
#include "drivers/cpu/simd/map.h"
#include "drivers/cpu/simd/product.h"
#include "drivers/cpu/simd/sum.h"

// Fills a table of loops. Types that an op cannot tell apart share one.

namespace devhal::detail::cpu::DEVHAL_SIMD {

template <class T>
struct Wrapping {
  using Type = T;
};
template <std::signed_integral T>
struct Wrapping<T> {
  using Type = std::make_unsigned_t<T>;
};

template <class To, class From>
constexpr MapLoop cast_for() {
  if constexpr (std::is_same_v<To, From> || (std::is_integral_v<To> && std::is_integral_v<From> &&
                                             sizeof(To) == sizeof(From))) {
    return copy_loop<sizeof(To)>;
  } else if constexpr (sizeof(To) <= 2 || !kIsFloat<From>) {
    return cast_loop<typename Wrapping<To>::Type, From>;
  } else {
    return cast_loop<To, From>;
  }
}

template <Op kOp, class T>
constexpr std::array<MapLoop, 3> maps_for() {
  constexpr bool kNeverNegative = std::is_unsigned_v<Lane<T>>;
  using Element =
      std::conditional_t<kOp == Op::relu || kOp == Op::maximum, T, typename Wrapping<T>::Type>;
  if constexpr (((kOp == Op::exp || kOp == Op::div) && !kIsFloat<T>) ||
                ((kOp == Op::neg || kOp == Op::sub) && std::is_same_v<T, Bool>)) {
    return {};
  } else if constexpr ((kOp == Op::abs || kOp == Op::relu) && kNeverNegative) {
    return {copy_loop<1>};
  } else if constexpr (kOp == Op::add && std::is_same_v<T, Bool>) {
    return maps_for<Op::maximum, T>();
  } else if constexpr (input_count(kOp) == 1) {
    return {map_loop<kOp, Element, Still::neither>};
  } else {
    return {map_loop<kOp, Element, Still::neither>, map_loop<kOp, Element, Still::a>,
            map_loop<kOp, Element, Still::b>};
  }
}

template <class T, class Bits>
constexpr void add_casts(Loops& loops, DType dtype) {
  const std::size_t i = Loops::index(dtype);
  loops.casts[i] = {
      cast_for<T, Bool>(),         cast_for<T, std::int8_t>(),   cast_for<T, std::uint8_t>(),
      cast_for<T, std::int32_t>(), cast_for<T, std::int64_t>(),  cast_for<T, Float16>(),
      cast_for<T, BFloat16>(),     cast_for<T, float>(),         cast_for<T, double>(),
      cast_for<T, std::int16_t>(), cast_for<T, std::uint16_t>(), cast_for<T, std::uint32_t>(),
      cast_for<T, std::uint64_t>()};
  loops.fills[i] = map_loop<Op::cast, Bits, Still::a>;
}

template <class T, class Bits>
constexpr void add_dtype(Loops& loops, DType dtype) {
  add_casts<T, Bits>(loops, dtype);
  const std::size_t i = Loops::index(dtype);
  loops.maps[i] = {{{},
                    maps_for<Op::neg, T>(),
                    maps_for<Op::abs, T>(),
                    maps_for<Op::exp, T>(),
                    maps_for<Op::relu, T>(),
                    maps_for<Op::add, T>(),
                    maps_for<Op::sub, T>(),
                    maps_for<Op::mul, T>(),
                    maps_for<Op::div, T>(),
                    maps_for<Op::maximum, T>()}};
  loops.sums[i] = sum_loop<T>;
  loops.products[i] = product_loops<typename Wrapping<T>::Type>();
}

constexpr Loops make_loops(const char* name) {
  Loops loops{};
  loops.name = name;
  add_dtype<Bool, std::uint8_t>(loops, DType::bool_);
  add_dtype<std::int8_t, std::uint8_t>(loops, DType::int8);
  add_dtype<std::uint8_t, std::uint8_t>(loops, DType::uint8);
  add_dtype<std::int32_t, std::uint32_t>(loops, DType::int32);
  add_dtype<std::int64_t, std::uint64_t>(loops, DType::int64);
  add_dtype<Float16, std::uint16_t>(loops, DType::float16);
  add_dtype<BFloat16, std::uint16_t>(loops, DType::bfloat16);
  add_dtype<float, std::uint32_t>(loops, DType::float32);
  add_dtype<double, std::uint64_t>(loops, DType::float64);
  add_casts<std::int16_t, std::uint16_t>(loops, DType::int16);
  add_casts<std::uint16_t, std::uint16_t>(loops, DType::uint16);
  add_casts<std::uint32_t, std::uint32_t>(loops, DType::uint32);
  add_casts<std::uint64_t, std::uint64_t>(loops, DType::uint64);
  return loops;
}

}  // namespace devhal::detail::cpu::DEVHAL_SIMD
