#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace devhal::detail {

/// Joins text and numbers, for messages.
template <class... Parts>
[[gnu::cold]] std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

/// Users' text in quotes, shortened, with unprintable bytes escaped. `quoted` is an object because,
/// given a std::string, a function of that name would lose to std::quoted.
struct Quoted {
  std::string operator()(std::string_view text) const;
};
inline constexpr Quoted quoted;

/// "512 B", "1.50 GiB"
std::string format_bytes(std::size_t bytes);

/// "0x7f00"
std::string hexadecimal(std::size_t value);

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);

/// "a, b or c"
std::string list_choices(const std::vector<std::string>& words);

}  // namespace devhal::detail
