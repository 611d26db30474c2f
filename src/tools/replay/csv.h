#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace devhal::detail {

/// A text file's contents with no byte order mark. UTF-16 becomes UTF-8 unit by unit, which keeps
/// different texts different.
std::string decode_text(std::string bytes);

/// Cuts off the first line, which ends with LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

/// The cells of one line, unquoted and trimmed. A `separator` of ' ' is any run of blanks.
std::vector<std::string> split_cells(std::string_view line, char separator);

/// Reads a whole number as spreadsheets write one: "4096", "4,096", "4 096", "4096.0". Throws
/// ValueError if it is not one, or if it could be read in two ways.
std::size_t parse_count(std::string_view cell);

}  // namespace devhal::detail
