#pragma once

#include <string_view>

namespace devhal::detail {

/// A printable copy of a user's name for some work, which lives for ever; equal names share one.
/// An empty name gives `fallback`, and so does a new one once the table is full.
const char* lasting_name(std::string_view name, const char* fallback);

}  // namespace devhal::detail
