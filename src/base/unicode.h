#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Users' text, which should be UTF-8 and may be any bytes.

namespace devhal::detail {

/// The length of the UTF-8 character that `text` begins with, or 0 if that is not one.
std::size_t character_length(std::string_view text);

/// Text that a terminal only displays. Control characters other than those in `allowed`, invisible
/// characters and stray bytes become escapes such as \x1b. Letters of every script stay.
std::string printable(std::string_view text, std::string_view allowed = "");

}  // namespace devhal::detail
