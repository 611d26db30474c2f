#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

// Numbers, sizes and booleans, as people type them. A number may have a sign, a fraction, an
// exponent, separators ("1_000", "1,000") or the prefix of a base ("0x40").

namespace devhal::detail {

/// Null unless the text is a whole number from `least` to `most`.
std::optional<std::size_t> parse_count(std::string_view text, std::size_t least, std::size_t most);

/// Reads "4096", "512MiB", "1.5 GB" or "2g". KiB and a bare K are 1024; KB is 1000. A share is
/// refused. Throws ValueError, which begins with `what`.
std::size_t parse_bytes(std::string_view what, std::string_view text);

/// Reads "90%" or "0.9". Null unless the text is a percentage, or a number with no unit strictly
/// between 0 and 1. Throws ValueError, which begins with `what`, above 100%.
std::optional<double> parse_share(std::string_view what, std::string_view text);

/// Reads 1, true, yes, on, t and y, and their opposites, in any letter case. Otherwise null.
std::optional<bool> parse_boolean(std::string_view text);

}  // namespace devhal::detail
