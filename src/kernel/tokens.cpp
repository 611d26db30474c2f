#include "kernel/tokens.h"

#include <algorithm>

#include "base/text.h"

namespace devhal::detail {
namespace {

bool is_among(char c, std::string_view set) { return set.find(c) != set.npos; }

std::size_t through(std::string_view text, std::string_view end, std::size_t from) {
  const std::size_t at = text.find(end, from);
  return at == text.npos ? text.size() : at + end.size();
}

/// The length of what `text` begins with, if that is no token; else 0.
std::size_t skipped_length(std::string_view text) {
  if (is_among(text[0], " \t\r\n\v\f\\")) return 1;
  if (text.starts_with("/*")) return through(text, "*/", 2);
  const std::string_view directive = text[0] == '#' ? trimmed(text.substr(1, 40)) : "";
  const bool whole_line =
      text.starts_with("//") || directive.starts_with("pragma") || directive.starts_with("error");
  return whole_line ? through(text, "\n", 0) : 0;
}

std::size_t token_length(std::string_view text) {
  const char first = text[0];
  std::size_t length = 1;
  if (first == '"' || first == '\'') {
    while (length < text.size() && text[length] != first && text[length] != '\n') {
      length += text[length] == '\\' ? 2 : 1;
    }
    return std::min(length + 1, text.size());
  }
  if (Token::continues_word(first)) {
    const bool number = !Token::begins_word(first);
    while (length < text.size() &&
           (Token::continues_word(text[length]) || (number && text[length] == '.'))) {
      ++length;
    }
    return length;
  }
  if (is_among(first, "+-<>") && text.size() > 1 && text[1] == first) ++length;
  const bool takes_equals = is_among(first, "<>") || (length == 1 && is_among(first, "+-*/%&|^=!"));
  return length + (takes_equals && text.substr(length).starts_with('=') ? 1 : 0);
}

}  // namespace

std::vector<Token> tokens_of(std::string_view source) {
  std::vector<Token> tokens;
  for (int depth = 0; !source.empty();) {
    std::size_t length = skipped_length(source);
    if (length == 0) {
      length = token_length(source);
      if (is_among(source[0], ")]}")) --depth;
      tokens.push_back({source.substr(0, length), depth});
      if (is_among(source[0], "([{")) ++depth;
    }
    source.remove_prefix(length);
  }
  return tokens;
}

}  // namespace devhal::detail
