#pragma once

#include "arguments.h"
#include "hardware.cuh"

// The arithmetic of single elements, as core/builtin_op.h lays it down.

namespace devhal::detail::cuda::kernels {

enum class Type {
  boolean,
  int8,
  uint8,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  int16,
  uint16,
  uint32,
  uint64
};
enum class Op { cast, neg, abs, exp, relu, add, sub, mul, div, maximum, sum, matmul };

/// How a type is stored, and what it is computed in. Integers compute unsigned, so they wrap.
template <class InMemory, class InRegisters>
struct Forms {
  using Stored = InMemory;
  using Computed = InRegisters;
};

// clang-format off
template <Type> struct FormsOf;
template <> struct FormsOf<Type::boolean> : Forms<unsigned char, unsigned> {};
template <> struct FormsOf<Type::int8> : Forms<signed char, unsigned> {};
template <> struct FormsOf<Type::uint8> : Forms<unsigned char, unsigned> {};
template <> struct FormsOf<Type::int32> : Forms<int, unsigned> {};
template <> struct FormsOf<Type::int64> : Forms<long long, unsigned long long> {};
template <> struct FormsOf<Type::float16> : Forms<unsigned short, float> {};
template <> struct FormsOf<Type::bfloat16> : Forms<unsigned short, float> {};
template <> struct FormsOf<Type::float32> : Forms<float, float> {};
template <> struct FormsOf<Type::float64> : Forms<double, double> {};
template <> struct FormsOf<Type::int16> : Forms<short, unsigned> {};
template <> struct FormsOf<Type::uint16> : Forms<unsigned short, unsigned> {};
template <> struct FormsOf<Type::uint32> : Forms<unsigned, unsigned> {};
template <> struct FormsOf<Type::uint64> : Forms<unsigned long long, unsigned long long> {};
// clang-format on

template <Type T>
using Stored = typename FormsOf<T>::Stored;
template <Type T>
using Computed = typename FormsOf<T>::Computed;
template <Type T>
inline constexpr bool kIsFloat = T >= Type::float16 && T <= Type::float64;
template <Type T>
inline constexpr bool kIsHalf = T == Type::float16 || T == Type::bfloat16;

/// N elements that one instruction loads or stores.
template <Type T, int N>
struct alignas(N * sizeof(Stored<T>)) Pack {
  Stored<T> element[N];
};

template <Type T, int N = 1>
__device__ __forceinline__ Pack<T, N>& pack_at(const char* base, Index element) {
  return at<Pack<T, N>>(base + element * Index{sizeof(Stored<T>)});
}

/// A pack as whole words. Narrow elements would be unpacked where they are loaded, so that each
/// load had to arrive before the next was issued.
template <Type T, int N>
using Words = Pack<(sizeof(Pack<T, N>) >= 4 ? Type::int32 : T),
                   (sizeof(Pack<T, N>) >= 4 ? int{sizeof(Pack<T, N>) / 4} : N)>;

template <class To, class From>
__device__ __forceinline__ To same_bits(const From& from) {
  static_assert(sizeof(To) <= sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class Number>
__device__ __forceinline__ bool is_nan(Number x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

/// The number that an element stands for.
template <Type T>
__device__ __forceinline__ auto value_of(Stored<T> x) {
  if constexpr (T == Type::float16) {
    return from_float16(x);
  } else if constexpr (T == Type::bfloat16) {
    return __uint_as_float(static_cast<unsigned>(x) << 16);
  } else if constexpr (T == Type::int8) {
    return int{x};
  } else if constexpr (T == Type::boolean) {
    return x != 0 ? 1 : 0;
  } else {
    return x;
  }
}

template <Type T>
__device__ __forceinline__ Stored<T> to_stored(Computed<T> x) {
  if constexpr (T == Type::boolean) {
    return x != 0;
  } else if constexpr (T == Type::float16) {
    return to_float16(x);
  } else if constexpr (T == Type::bfloat16) {
    const unsigned bits = __float_as_uint(x);
    return (is_nan(x) ? bits | 0x400000U : bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
  } else {
    return static_cast<Stored<T>>(x);
  }
}

// Narrowing to an odd last bit wherever something is lost lets a later narrowing round as if it
// were the only one.

__device__ __forceinline__ float narrow_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || is_nan(x)) return nearest;
  const bool beyond = x > 0 ? nearest > x : nearest < x;
  return __uint_as_float((__float_as_uint(nearest) - (beyond ? 1U : 0U)) | 1U);
}

__device__ __forceinline__ float narrow_to_odd(long long x) {
  const bool too_long = x >= (1LL << 53) || x < -(1LL << 53);
  const auto bits = static_cast<unsigned long long>(x);
  if (too_long && (bits & 0x7ffU) != 0) x = static_cast<long long>((bits & ~0x7ffULL) | 0x800U);
  return narrow_to_odd(static_cast<double>(x));
}

__device__ __forceinline__ float narrow_to_odd(unsigned long long x) {
  if (x >= (1ULL << 53) && (x & 0x7ffU) != 0) x = (x & ~0x7ffULL) | 0x800U;
  return narrow_to_odd(static_cast<double>(x));
}

template <class Unsigned, class Float>
__device__ __forceinline__ Unsigned truncate_and_clamp_unsigned(Float x) {
  constexpr auto kMost = static_cast<Unsigned>(~0ULL);
  constexpr Float kBeyond = 2 * static_cast<Float>((kMost >> 1) + 1);
  if (x >= kBeyond) return kMost;
  return x > 0 ? static_cast<Unsigned>(x) : 0;
}

template <class Integer, class Float>
__device__ __forceinline__ Integer truncate_and_clamp(Float x) {
  constexpr auto kMost = static_cast<Integer>(~0ULL >> (65 - 8 * sizeof(Integer)));
  constexpr auto kLeast = static_cast<Float>(-kMost - 1);
  if (is_nan(x)) return 0;
  if (x >= -kLeast) return kMost;
  return static_cast<Integer>(x < kLeast ? kLeast : x);
}

template <Type Out, Type In>
__device__ __forceinline__ Stored<Out> convert(Stored<In> element) {
  [[maybe_unused]] const auto x = value_of<In>(element);
  if constexpr (Out == In) {
    return element;
  } else if constexpr (Out == Type::boolean) {
    return x != 0;
  } else if constexpr (kIsHalf<Out> && (In == Type::int32 || In == Type::uint32)) {
    return to_stored<Out>(narrow_to_odd(static_cast<double>(x)));
  } else if constexpr (kIsHalf<Out> && sizeof(x) == 8) {
    return to_stored<Out>(narrow_to_odd(x));
  } else if constexpr (kIsFloat<In> && Out == Type::int64) {
    return truncate_and_clamp<long long>(x);
  } else if constexpr (kIsFloat<In> && (Out == Type::uint32 || Out == Type::uint64)) {
    return truncate_and_clamp_unsigned<Stored<Out>>(x);
  } else if constexpr (kIsFloat<In> && !kIsFloat<Out>) {
    return static_cast<Stored<Out>>(truncate_and_clamp<int>(x));
  } else {
    return to_stored<Out>(static_cast<Computed<Out>>(x));
  }
}

template <Op kOp, Type T>
__device__ __forceinline__ Stored<T> compute(Stored<T> a, [[maybe_unused]] Stored<T> b) {
  const auto x = value_of<T>(a);
  [[maybe_unused]] const auto y = value_of<T>(b);
  [[maybe_unused]] const auto u = static_cast<Computed<T>>(x);
  [[maybe_unused]] const auto v = static_cast<Computed<T>>(y);
  if constexpr (kOp == Op::neg) {
    return to_stored<T>(-u);
  } else if constexpr (kOp == Op::abs) {
    return x > 0 ? a : to_stored<T>(x == 0 ? 0 : -u);
  } else if constexpr (kOp == Op::exp && T == Type::float64) {
    return ::exp(x);
  } else if constexpr (kOp == Op::exp) {
    return to_stored<T>(::expf(x));
  } else if constexpr (kOp == Op::relu) {
    return x <= 0 ? Stored<T>{} : a;
  } else if constexpr (kOp == Op::add) {
    return to_stored<T>(u + v);
  } else if constexpr (kOp == Op::sub) {
    return to_stored<T>(u - v);
  } else if constexpr (kOp == Op::mul) {
    return to_stored<T>(u * v);
  } else if constexpr (kOp == Op::div) {
    return to_stored<T>(u / v);
  } else {
    static_assert(kOp == Op::maximum);
    return x > y || is_nan(x) ? a : b;
  }
}

}  // namespace devhal::detail::cuda::kernels
