#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "bindings.h"
#include "devhal/tensor.h"

// Reads Python arguments, with errors that name the call, the argument and what it got.

namespace devhal::python {

template <std::size_t N>
struct Annotation {
  constexpr Annotation(const char (&literal)[N]) { std::copy_n(literal, N, text); }
  char text[N]{};
};

/// Any object, which the function checks itself. Signatures and stubs show the annotation.
template <Annotation Text, class Base = nb::handle>
struct Annotated : Base {
  static constexpr auto Name = nb::detail::const_name(Text.text);
  static bool check_(nb::handle /*value*/) { return true; }

  using Base::Base;
  Annotated(Base value) : Base(std::move(value)) {}
};

template <Annotation Text>
using Returned = Annotated<Text, nb::object>;

using IntArg = Annotated<"typing.SupportsIndex">;
using BoolArg = Annotated<"bool">;
using TextArg = Annotated<"str">;
using TimeoutArg = Annotated<"float">;
using DeviceArg = Annotated<"Context | str">;
using DTypeArg = Annotated<"DType | DTypeLike">;
using ShapeArg = Annotated<"typing.SupportsIndex | collections.abc.Sequence[typing.SupportsIndex]">;
using TensorArg = Annotated<"Tensor">;
using Array = Returned<"NDArray[typing.Any]">;
using OperandArg = Annotated<"Tensor | float | generic | NDArray[typing.Any]">;

[[noreturn]] void wrong_type(const char* call, const char* argument, const char* expected,
                             nb::handle value);

/// An instance of a bound class.
template <class T>
T& as(const char* call, const char* argument, const char* expected, nb::handle value) {
  if (!nb::isinstance<T>(value) || !nb::inst_ready(value)) {
    wrong_type(call, argument, expected, value);
  }
  return *nb::inst_ptr<T>(value);
}

/// Anything with `__index__`, but not a bool.
std::int64_t as_integer(const char* call, const char* argument, nb::handle value);
int as_int(const char* call, const char* argument, nb::handle value);
bool as_bool(const char* call, const char* argument, nb::handle value);
std::string as_text(const char* call, const char* argument, nb::handle value);
/// An integer, or a sequence of them.
Shape as_shape(const char* call, const char* argument, nb::handle value);
Timeout as_timeout(const char* call, nb::handle value);
/// None is the current device.
Device as_device(const char* call, nb::handle value);

nb::tuple to_tuple(const Shape& shape);

}  // namespace devhal::python
