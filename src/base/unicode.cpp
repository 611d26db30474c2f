#include "base/unicode.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace devhal::detail {
namespace {

/// Controls, spaces other than ASCII's, marks that reorder or hide text, and private characters.
bool is_invisible(unsigned code) {
  struct Codes {
    unsigned first, last;
  };
  constexpr auto kInvisible = std::to_array<Codes>({{0, 0x1F},
                                                    {0x7F, 0xA0},
                                                    {0xAD, 0xAD},
                                                    {0x61C, 0x61C},
                                                    {0x1680, 0x1680},
                                                    {0x180E, 0x180E},
                                                    {0x2000, 0x200F},
                                                    {0x2028, 0x202F},
                                                    {0x205F, 0x206F},
                                                    {0x3000, 0x3000},
                                                    {0xE000, 0xF8FF},
                                                    {0xFEFF, 0xFEFF},
                                                    {0xFFF0, 0xFFFB},
                                                    {0xE0000, 0x10FFFF}});
  return std::ranges::any_of(
      kInvisible, [code](Codes codes) { return code >= codes.first && code <= codes.last; });
}

/// The number of a UTF-8 character, or the value of a single byte.
unsigned code_of(std::string_view character) {
  unsigned code = static_cast<unsigned char>(character[0]);
  if (character.size() > 1) code &= 0x7FU >> character.size();
  for (const char byte : character.substr(1)) code = code << 6 | (byte & 0x3F);
  return code;
}

}  // namespace

std::size_t character_length(std::string_view text) {
  const auto byte = [&](std::size_t at) {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
  };
  const int first = byte(0);
  if (first < 0x80) return 1;
  if (first < 0xC2 || first > 0xF4) return 0;
  // Overlong forms, surrogates and what is beyond U+10FFFF show in the second byte.
  const int least = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
  const int most = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < least || byte(1) > most) return 0;
  const std::size_t length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
  for (std::size_t at = 2; at < length; ++at) {
    if ((byte(at) & 0xC0) != 0x80) return 0;
  }
  return length;
}

std::string printable(std::string_view text, std::string_view allowed) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    const std::string_view character = text.substr(0, std::max<std::size_t>(length, 1));
    const unsigned code = code_of(character);
    if (length != 0 && (!is_invisible(code) || allowed.find(character) != allowed.npos)) {
      result += character;
    } else {
      std::array<char, 12> escape{};
      std::snprintf(escape.data(), escape.size(),
                    code <= 0xFF     ? "\\x%02x"
                    : code <= 0xFFFF ? "\\u%04x"
                                     : "\\U%08x",
                    code);
      result += escape.data();
    }
    text.remove_prefix(character.size());
  }
  return result;
}

}  // namespace devhal::detail
