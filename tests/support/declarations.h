#pragma once

#include <cstddef>
#include <type_traits>

// For checking our declarations of a vendor's API against its headers, at compile time.

namespace devhal::detail {

/// The vendor's type for one of ours.
template <class T>
struct Theirs : std::type_identity<T> {};
template <class T>
using Their = typename Theirs<T>::type;
template <class T>
struct Theirs<T*> : std::type_identity<Their<T>*> {};
template <class T>
struct Theirs<const T> : std::type_identity<const Their<T>> {};
template <class Result, class... Parameters>
struct Theirs<Result(Parameters...)> : std::type_identity<Their<Result>(Their<Parameters>...)> {};

#define SAME_TYPE(ours, theirs)                        \
  template <>                                          \
  struct Theirs<ours> : std::type_identity<theirs> {}; \
  static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs))
#define SAME_VALUE(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs))
#define SAME_FIELD(type, ours, theirs)                                   \
  static_assert(offsetof(type, ours) == offsetof(Their<type>, theirs) && \
                sizeof(type::ours) == sizeof(Their<type>::theirs))
#define SAME_FUNCTION(symbol, ...) \
  static_assert(std::is_same_v<Their<decltype(Api::symbol.attempt)>, decltype(&::symbol)>, #symbol);

}  // namespace devhal::detail
