#include "tools/replay/csv.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}

void replace_all(std::string& text, std::string_view from, char to) {
  std::size_t kept = text.find(from);
  if (kept == text.npos) return;
  for (std::size_t at = kept; at < text.size();) {
    const bool found = std::string_view(text).substr(at).starts_with(from);
    text[kept++] = found ? to : text[at];
    at += found ? from.size() : 1;
  }
  text.resize(kept);
}

/// "1,234,567" or "12,34,567" without its marks, or nothing if it is not of that form.
std::string ungrouped(std::string_view text) {
  const std::size_t first = text.find_first_of(",.' _");
  if (first > 3 || text[0] == '0') return "";
  const std::vector<std::string> groups = split_cells(text, text[first]);
  std::string digits;
  for (const std::string& group : groups) {
    const bool fits =
        digits.empty() || group.size() == 3 || (group.size() == 2 && &group != &groups.back());
    if (!fits || !all_digits(group)) return "";
    digits += group;
  }
  return digits;
}

/// "2.4576000E+07" as digits, or nothing unless every digit is spelled out.
std::string expanded(std::string_view text) {
  const std::size_t mark = text.find_first_of("eE");
  std::string_view power = text.substr(mark + 1);
  if (power.starts_with('+')) power.remove_prefix(1);
  if (mark < 3 || (text[1] != '.' && text[1] != ',') || !all_digits(power) || power.size() > 3) {
    return "";
  }
  const std::string digits = concat(text.substr(0, 1), text.substr(2, mark - 2));
  const std::size_t length = std::stoul(std::string(power)) + 1;
  const bool exact = length <= digits.size() && digits.find_first_not_of('0', length) == text.npos;
  return exact ? digits.substr(0, length) : "";
}

void append_utf8(std::string& text, unsigned unit) {
  const auto append = [&](unsigned byte) { text += static_cast<char>(byte); };
  if (unit < 0x80) return append(unit);
  if (unit < 0x800) {
    append(0xC0U | unit >> 6U);
  } else {
    append(0xE0U | unit >> 12U);
    append(0x80U | (unit >> 6U & 0x3FU));
  }
  append(0x80U | (unit & 0x3FU));
}

}  // namespace

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.substr(3);
  const bool marked = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  if (!marked && (bytes.size() < 2 || (bytes[0] == 0) == (bytes[1] == 0))) return bytes;
  const std::size_t low = bytes[0] == '\xFE' || bytes[0] == 0 ? 1 : 0;
  std::string text;
  for (std::size_t at = marked ? 2 : 0; at + 1 < bytes.size(); at += 2) {
    const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(bytes[at + i]); };
    append_utf8(text, byte(low) + 256U * byte(1 - low));
  }
  return text;
}

std::string_view take_line(std::string_view& text) {
  const auto end =
      std::find_if(text.begin(), text.end(), [](char c) { return c == '\r' || c == '\n'; });
  const std::string_view line(text.begin(), end);
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  return line;
}

std::vector<std::string> split_cells(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool in_quotes = false;
  for (const char c : separator == ' ' ? trimmed(line) : line) {
    if (c == '"') {
      in_quotes = !in_quotes;
    } else if (in_quotes || (c != separator && (separator != ' ' || c != '\t'))) {
      cells.back() += c;
    } else if (separator != ' ' || !cells.back().empty()) {
      cells.emplace_back();
    }
  }
  for (std::string& cell : cells) {
    // No-break spaces, in UTF-8 and Latin-1.
    for (const char* space : {"\xE2\x80\xAF", "\xC2\xA0", "\xA0"}) replace_all(cell, space, ' ');
    cell = std::string(trimmed(cell));
  }
  return cells;
}

std::size_t parse_count(std::string_view cell) {
  std::string text(cell.starts_with('+') ? cell.substr(1) : cell);
  replace_all(text, "\xE2\x80\x99", '\'');
  const std::size_t point = text.find_last_of(".,");
  const bool zero_fraction = point != text.npos && text.find(text[point]) == point &&
                             text.find_first_not_of('0', point + 1) == text.npos;
  if (text.find_first_of("eE") != text.npos && text[0] >= '0' && text[0] <= '9') {
    text = expanded(text);
    if (text.empty()) {
      throw ValueError(concat(quoted(cell), " may have lost digits: save it as a plain number"));
    }
  } else if (zero_fraction && ungrouped(text).empty()) {
    text.resize(point);
  } else if (zero_fraction && text[point] == '.') {
    throw ValueError(concat(quoted(cell), " could be ", text.substr(0, point), " or ",
                            ungrouped(text), ": save it as a plain number"));
  }
  if (!all_digits(text)) text = ungrouped(text);
  std::size_t count = 0;
  const auto error = std::from_chars(text.data(), text.data() + text.size(), count).ec;
  if (error == std::errc()) return count;
  throw ValueError(concat(quoted(cell), text.empty() ? " is not a whole number" : " is too large"));
}

}  // namespace devhal::detail
