#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "devhal/detail/files.h"

// Files that only their owner may read. A failure throws std::system_error.

namespace devhal::detail {

/// Our folder in the user's cache, which need not exist. Empty if the user has none.
std::string cache_folder();

/// Makes a folder and any that are missing above it.
void make_folders(const std::string& path);
/// Makes a new folder whose path is `prefix` and a random ending, and returns the path.
std::string make_unique_folder(const std::string& prefix);
/// The whole contents of a file.
std::string read_file(const std::string& path);
/// Whether writing so large a file would end the process with a signal, as under `ulimit -f`.
bool passes_file_size_limit(std::size_t bytes);
/// Writes a new file. One that cannot be written whole is removed.
void write_file(const std::string& path, std::initializer_list<std::string_view> parts);
/// Why `path` can name no file to write, as an errno, or 0. The path's folder need not exist.
int file_name_error(const std::string& path);
/// Puts a whole new file in the place of whatever has that name, or leaves that as it was.
void write_and_rename(const std::string& path, std::initializer_list<std::string_view> parts);
/// As `write_and_rename`, but it writes through a link, and into a pipe or a device.
/// `replaceable_file` checks a path for it beforehand.
void replace_file(const std::string& path, std::string_view contents);

/// Text as a JSON string, in quotes. A byte that is not UTF-8 becomes four characters, as `\xff`.
std::string json_string(std::string_view text);

}  // namespace devhal::detail
