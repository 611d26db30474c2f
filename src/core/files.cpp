#include "core/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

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

void write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  // Passing the limit on a file's size would end the process with a signal.
  std::size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    fail(path, EFBIG);
  }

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

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      json += {'\\', 'u', '0', '0', "01"[c / 16], "0123456789abcdef"[c % 16]};
      continue;
    }
    if (c == '"' || c == '\\') json += '\\';
    json += c;
  }
  return json + '"';
}

}  // namespace devhal::detail
