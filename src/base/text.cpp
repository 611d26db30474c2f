#include "base/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>

#include "devhal/error.h"

namespace devhal::detail {
namespace {

/// A decimal number times `scale`, rounded down. In floating point, 8.2 GB would be a byte short.
std::size_t scaled(std::string_view decimal, std::size_t scale) {
  const std::size_t point = std::min(decimal.find('.'), decimal.size());
  std::size_t whole = 0;
  std::from_chars(decimal.begin(), decimal.begin() + point, whole);
  std::size_t part = 0;
  for (std::size_t at = decimal.size(); --at > point;) {
    part = (part + static_cast<std::size_t>(decimal[at] - '0') * scale) / 10;
  }
  return whole * scale + part;
}

}  // namespace

std::string Quoted::operator()(std::string_view text) const {
  constexpr std::size_t kLongest = 80;
  std::string result = "'";
  for (const char c : text.substr(0, kLongest)) {
    std::array<char, 8> escaped{c};
    if (c < ' ' || c > '~') {
      std::snprintf(escaped.data(), escaped.size(), "\\x%02x", static_cast<unsigned char>(c));
    }
    result += escaped.data();
  }
  return result + (text.size() > kLongest ? "...'" : "'");
}

std::string format_bytes(std::size_t bytes) {
  if (bytes < 1024) return concat(bytes, " B");
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  while (value >= 1024) {
    value /= 1024;
    ++unit;
  }
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, 2).ptr;
  return concat(std::string_view(digits.data(), end), " ", kUnits[unit]);
}

std::string hexadecimal(std::size_t value) {
  std::array<char, 16> digits{};
  return "0x" +
         std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value, 16).ptr);
}

std::size_t parse_bytes(std::string_view what, std::string_view text) {
  const std::string_view body = trimmed(text);
  const char* const last = body.data() + body.size();
  double number = 0;
  const auto [end, error] = std::from_chars(body.begin(), last, number, std::chars_format::fixed);
  const std::string unit = lower_case(trimmed({end, last}));

  double scale = unit.empty() || unit == "b" ? 1 : 0;
  const std::size_t power = unit.empty() ? unit.npos : std::string_view("kmgt").find(unit[0]);
  if (power != unit.npos) {
    const std::string suffix = unit.substr(1);
    if (suffix.empty() || suffix == "i" || suffix == "ib") scale = std::pow(1024.0, power + 1);
    if (suffix == "b") scale = std::pow(1000.0, power + 1);
  }
  if (error != std::errc() || scale == 0 || !(number >= 0)) {
    throw ValueError(concat(what, ": ", quoted(text),
                            " is not a size: use a number of bytes, or a form such as '2GiB'"));
  }
  const std::size_t bytes = number * scale > 0x1p63
                                ? SIZE_MAX
                                : scaled({body.begin(), end}, static_cast<std::size_t>(scale));
  if (bytes > INT64_MAX) throw ValueError(concat(what, ": ", quoted(text), " is too large"));
  return bytes;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kBlanks);
  if (first == text.npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::string list_choices(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) {
    text += concat(text.empty() ? "" : &word == &words.back() ? " or " : ", ", word);
  }
  return text;
}

}  // namespace devhal::detail
