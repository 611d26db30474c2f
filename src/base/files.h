#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

// Files that only their owner may read. A failure throws std::system_error.

namespace devhal::detail {

/// Our folder in the user's cache, which need not exist. Empty if the user has none.
std::string cache_folder();

/// Makes a folder and any that are missing above it.
void make_folders(const std::string& path);
/// Makes a new folder whose path is `prefix` and a random ending, and returns the path.
std::string make_unique_folder(const std::string& prefix);
/// Writes a new file. One that cannot be written whole is removed.
void write_file(const std::string& path, std::initializer_list<std::string_view> parts);
/// The absolute form of a path that `replace_file` may be expected to write. It changes nothing.
std::string replaceable_file(const std::string& path);
/// Puts a whole new file in an old one's place, or leaves that as it was. It writes through a link,
/// and into a pipe or a device.
void replace_file(const std::string& path, std::string_view contents);

/// Text as a JSON string, in quotes. A byte that is not UTF-8 becomes four characters, as `\xff`.
std::string json_string(std::string_view text);

}  // namespace devhal::detail
