#include "base/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "base/thread.h"
#include "base/unicode.h"

namespace devhal::detail {
namespace {

[[noreturn]] void fail(const std::string& path, int error = errno) {
  throw std::system_error(error, std::generic_category(), path);
}

/// Returns errno, or 0.
int write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes.remove_prefix(written);
  }
  return 0;
}

}  // namespace

std::string cache_folder() {
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", ""}, {"HOME", "/.cache"}}) {
    const char* path = std::getenv(variable);
    if (path != nullptr && path[0] == '/') return std::string(path) + below + "/devhal";
  }
  return "";
}

void make_folders(const std::string& path) {
  for (std::size_t end = 0; end != path.npos;) {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (mkdir(folder.c_str(), S_IRWXU) == 0) continue;
    const int error = errno;
    struct stat status{};
    if (stat(folder.c_str(), &status) != 0) fail(folder, error);
    if (!S_ISDIR(status.st_mode)) fail(folder, ENOTDIR);
  }
}

std::string make_unique_folder(const std::string& prefix) {
  std::string path = prefix + "XXXXXX";
  if (mkdtemp(path.data()) == nullptr) fail(path);
  return path;
}

std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             &std::fclose);
  if (!file) fail(path);
  std::string contents;
  std::array<char, 4096> block{};
  while (std::feof(file.get()) == 0) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) fail(path);
  }
  return contents;
}

bool passes_file_size_limit(std::size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur;
}

void write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  std::size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  if (passes_file_size_limit(size)) fail(path, EFBIG);

  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) fail(path);
  int error = 0;
  for (const std::string_view part : parts) {
    if (error == 0) error = write_all(file, part);
  }
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0) return;
  unlink(path.c_str());
  fail(path, error);
}

int file_name_error(const std::string& path) {
  if (path.find('\0') != path.npos) return EINVAL;
  if (path.size() > PATH_MAX - 64) return ENAMETOOLONG;  // A draft's name is longer.
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) ? EISDIR : 0;
}

void write_and_rename(const std::string& path, std::initializer_list<std::string_view> parts) {
  const std::string draft = path + ".part" + std::to_string(thread_id());
  unlink(draft.c_str());
  try {
    write_file(draft, parts);
  } catch (const std::system_error& error) {
    fail(path, error.code().value());
  }
  if (std::rename(draft.c_str(), path.c_str()) == 0) return;
  const int error = errno;
  unlink(draft.c_str());
  fail(path, error);
}

std::string replaceable_file(const std::string& path) {
  if (const int error = path.empty() ? ENOENT : file_name_error(path)) fail(path, error);
  std::string absolute = path;
  if (path[0] != '/') {
    const std::unique_ptr<char, decltype(&std::free)> folder(getcwd(nullptr, 0), std::free);
    if (!folder) fail(path);
    absolute = folder.get() + ("/" + path);
  }
  struct stat status{};
  const bool exists = stat(absolute.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) fail(path);
  const bool in_place = exists && lstat(absolute.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
  const std::string written = in_place ? absolute : absolute.substr(0, absolute.rfind('/') + 1);
  if (access(written.c_str(), W_OK) != 0) fail(path);
  return absolute;
}

void replace_file(const std::string& path, std::string_view contents) {
  if (struct stat status{}; lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    const int file =
        open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) fail(path);
    const int error = write_all(file, contents);
    if (close(file) != 0 || error != 0) fail(path, error != 0 ? error : errno);
    return;
  }
  write_and_rename(path, {contents});
}

std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const std::size_t length = character_length(text);
    if (length == 0 || byte < ' ') {
      json += length == 0 ? R"(\\x)" : R"(\u00)";
      json += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    } else {
      if (byte == '"' || byte == '\\') json += '\\';
      json += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return json + '"';
}

}  // namespace devhal::detail
