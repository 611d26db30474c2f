#include "base/parse.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string>

#include "base/text.h"
#include "devhal/error.h"

namespace devhal::detail {
namespace {

/// A number and the text after it. It stays decimal: in floating point, 8.2 GB is a byte short.
struct Quantity {
  std::string whole;
  std::string fraction;
  std::string unit;  ///< In lower case.

  bool is_whole() const { return fraction.find_first_not_of('0') == std::string::npos; }

  double approximately() const {
    const std::string text = concat("0", whole, ".", fraction);
    double value = HUGE_VAL;
    std::from_chars(text.data(), text.data() + text.size(), value);
    return value;
  }

  /// Rounded down. SIZE_MAX if that is far above INT64_MAX.
  std::size_t times(std::size_t scale) const {
    if (approximately() * static_cast<double>(scale) > 0x1p63) return SIZE_MAX;
    std::size_t units = 0;
    std::from_chars(whole.data(), whole.data() + whole.size(), units);
    std::size_t part = 0;
    for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit) {
      part = (part + static_cast<std::size_t>(*digit - '0') * scale) / 10;
    }
    return units * scale + part;
  }
};

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Takes the leading digits of a base, and the single underscores between them.
std::string take_digits(std::string_view& text, int base = 10) {
  const auto is_digit = [&](std::size_t at) {
    return at < text.size() &&
           std::string_view("0123456789abcdef", base).find(text[at]) != std::string_view::npos;
  };
  std::string digits;
  for (; is_digit(0) || (!digits.empty() && is_digit(1) && take(text, "_"));
       text.remove_prefix(1)) {
    digits += text[0];
  }
  return digits;
}

/// Takes the rest of "1,000,000". A group must have three digits, so "1,5" is not taken for 15.
void take_thousands(std::string_view& text, std::string& digits) {
  if (digits.empty() || digits.size() > 3 || digits[0] == '0') return;
  while (text.find_first_of(",' ") == 0) {
    std::string_view rest = text.substr(1);
    const std::string group = take_digits(rest);
    if (group.size() != 3) return;
    digits += group;
    text = rest;
  }
}

/// Takes "e-3", if it is there, and moves the number's point.
void take_exponent(std::string_view& text, Quantity& number) {
  constexpr std::size_t kFarthest = 200;  // Beyond it, a size is too large or is no byte.
  std::string_view rest = text;
  if (!take(rest, "e")) return;
  const bool negative = !take(rest, "+") && take(rest, "-");
  const std::string digits = take_digits(rest);
  if (digits.empty()) return;
  text = rest;
  const std::size_t places = std::min(Quantity{digits, "", ""}.times(1), kFarthest);
  const std::string zeros(places, '0');
  const std::string all = concat(zeros, number.whole, number.fraction, zeros);
  const std::size_t point = number.whole.size() + (negative ? 0 : 2 * places);
  number = {all.substr(0, point), all.substr(point), ""};
}

/// Takes "0x40", "0o100" or "0b1000000", if it is there, and gives it in decimal.
std::string take_other_base(std::string_view& text) {
  for (const auto& [prefix, base] : {std::pair("0x", 16), std::pair("0o", 8), std::pair("0b", 2)}) {
    std::string_view rest = text;
    const std::string digits = take(rest, prefix) ? take_digits(rest, base) : "";
    if (digits.empty()) continue;
    text = rest;
    std::size_t value = SIZE_MAX;
    std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    return concat(value);
  }
  return "";
}

/// Null unless the text begins with a number that is not negative.
std::optional<Quantity> read_quantity(std::string_view original) {
  const std::string lower = lower_case(trimmed(original));
  std::string_view text = lower;
  take(text, "+");
  Quantity number{take_other_base(text), "", ""};
  if (number.whole.empty()) {
    number.whole = take_digits(text);
    take_thousands(text, number.whole);
    if (take(text, ".")) number.fraction = take_digits(text);
    if (number.whole.empty() && number.fraction.empty()) return {};
    take_exponent(text, number);
  }
  number.unit = trimmed(text);
  return number;
}

bool is_share(const Quantity& number) {
  return number.unit == "%" || (number.unit.empty() && !number.is_whole() && number.times(1) == 0);
}

/// The bytes in a unit, or 0 if it is none.
std::size_t bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const std::size_t power = std::string_view("kmgtp").find(unit[0]);
  unit.remove_prefix(1);
  const bool binary = unit.empty() || unit == "i" || unit == "ib";
  if (power == std::string_view::npos || !(binary || unit == "b")) return 0;
  return static_cast<std::size_t>(std::pow(binary ? 1024.0 : 1000.0, power + 1));
}

}  // namespace

std::optional<std::size_t> parse_count(std::string_view text, std::size_t least, std::size_t most) {
  const std::optional<Quantity> number = read_quantity(text);
  if (!number || !number->unit.empty() || !number->is_whole()) return {};
  const std::size_t count = number->times(1);
  if (count < least || count > most) return {};
  return count;
}

std::size_t parse_bytes(std::string_view what, std::string_view text) {
  const std::optional<Quantity> number = read_quantity(text);
  const std::size_t scale = number ? bytes_in(number->unit) : 0;
  if (!number || scale == 0 || is_share(*number)) {
    throw ValueError(concat(what, ": ", quoted(text),
                            " is not a size: use a number of bytes, or a form such as '2GiB'"));
  }
  const std::size_t bytes = number->times(scale);
  if (bytes > INT64_MAX) throw ValueError(concat(what, ": ", quoted(text), " is too large"));
  return bytes;
}

std::optional<double> parse_share(std::string_view what, std::string_view text) {
  const std::optional<Quantity> number = read_quantity(text);
  if (!number || !is_share(*number)) return {};
  const double share = number->approximately() / (number->unit.empty() ? 1 : 100);
  if (share > 1) {
    throw ValueError(concat(what, ": ", quoted(text), " is more than the whole device"));
  }
  return share;
}

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string word = lower_case(trimmed(text));
  for (const char* yes : {"1", "true", "yes", "on", "t", "y"}) {
    if (word == yes) return true;
  }
  for (const char* no : {"0", "false", "no", "off", "f", "n"}) {
    if (word == no) return false;
  }
  return {};
}

}  // namespace devhal::detail
