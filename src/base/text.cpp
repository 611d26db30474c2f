#include "base/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>

#include "base/unicode.h"

namespace devhal::detail {

std::string Quoted::operator()(std::string_view text) const {
  constexpr std::size_t kLongest = 80;
  std::size_t shown = 0;
  while (shown < std::min(text.size(), kLongest)) {
    shown += std::max<std::size_t>(character_length(text.substr(shown)), 1);
  }
  return concat("'", printable(text.substr(0, shown)), text.size() > shown ? "...'" : "'");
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
