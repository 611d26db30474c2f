#pragma once

#include <string_view>
#include <vector>

// Just enough of C's lexical rules to find the names in a user's text.

namespace devhal::detail {

struct Token {
  bool is_word() const { return begins_word(text[0]); }
  bool is_number() const { return text[0] >= '0' && text[0] <= '9'; }

  static bool begins_word(char c) {
    return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || c == '_';
  }
  static bool continues_word(char c) { return begins_word(c) || (c >= '0' && c <= '9'); }

  std::string_view text;  ///< A part of the source, and never empty.
  int depth;              ///< The brackets of any kind around it. A bracket is outside itself.
};

/// Leaves out spaces, comments, and the directives that hold no code, such as `#pragma`. Any bytes
/// are accepted.
std::vector<Token> tokens_of(std::string_view source);

}  // namespace devhal::detail
