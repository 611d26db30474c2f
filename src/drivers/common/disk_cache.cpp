#include "drivers/common/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "base/files.h"
#include "drivers/common/library.h"

namespace devhal::detail {
namespace {

constexpr std::size_t kDigits = 16;
constexpr std::uintmax_t kMostBytes = std::uintmax_t{256} << 20;
constexpr std::string_view kWorkFolder = "devhal-compiling-";
/// A work folder of this age was left by a process that was killed.
constexpr std::time_t kAbandonedSeconds = 24 * std::time_t{3600};

/// The user may name a folder that holds other files too. A draft has an ending after its key.
bool is_cache_file(std::string_view name) {
  name = name.substr(0, name.rfind(".part"));
  return name.size() > kDigits && name.find_last_not_of("0123456789abcdef") == name.rfind('-') &&
         name.rfind('-') == name.size() - kDigits - 1;
}

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// Whether nobody else can replace our files in it. The sticky bit sees to that in /tmp.
bool is_safe_folder(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return false;
  const bool sticky = (status.st_mode & S_ISVTX) != 0;
  return is_private(status) || (sticky && (status.st_uid == 0 || status.st_uid == geteuid()));
}

std::string key_for(const std::string& inputs) { return "kernel-" + fingerprint(inputs); }

}  // namespace

std::string fingerprint(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  std::string digits(kDigits, '0');
  for (std::size_t i = 0; i < kDigits; ++i) digits[i] = "0123456789abcdef"[hash >> (4 * i) & 15];
  return digits;
}

DiskCache::DiskCache(const char* variable, const char* name) : folder_(environment(variable)) {
  if (!folder_.empty()) return;
  if (const std::string caches = cache_folder(); !caches.empty()) folder_ = caches + "/" + name;
}

std::optional<std::string> DiskCache::read(const std::string& key) const {
  const std::string path = folder_ + "/" + key;
  struct stat status{};
  if (!is_safe_folder(folder_) || lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      !is_private(status) || std::cmp_greater(status.st_size, kMostBytes)) {
    return {};
  }
  std::string stored;
  try {
    stored = read_file(path);
  } catch (const std::system_error&) {
    return {};
  }
  if (stored.size() <= kDigits) return {};
  std::string contents = stored.substr(kDigits);
  if (!stored.starts_with(fingerprint(contents))) return {};
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // For `trim`.
  return contents;
}

void DiskCache::write(const std::string& key, const std::string& contents) const {
  if (folder_.empty()) return;
  try {
    make_folders(folder_);
    if (!is_safe_folder(folder_)) return;
    write_and_rename(folder_ + "/" + key, {fingerprint(contents), contents});
    trim();
  } catch (const std::system_error&) {
    return;  // The next process compiles again.
  }
}

std::optional<std::string> DiskCache::read_for(const std::string& inputs) const {
  const std::optional<std::string> kept = read(key_for(inputs));
  if (!kept || !kept->starts_with(inputs + '\0')) return {};
  return kept->substr(inputs.size() + 1);
}

void DiskCache::write_for(const std::string& inputs, const std::string& contents) const {
  write(key_for(inputs), inputs + '\0' + contents);
}

std::string DiskCache::make_work_folder() const {
  try {
    if (!folder_.empty()) make_folders(folder_);
    if (is_safe_folder(folder_))
      return make_unique_folder(folder_ + "/" + std::string(kWorkFolder));
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): there is another place.
  }
  return make_unique_folder(std::filesystem::temp_directory_path() / kWorkFolder);
}

void DiskCache::trim() const {
  struct File {
    std::time_t used;
    std::uintmax_t bytes;
    std::filesystem::path path;
  };
  std::vector<File> files;
  std::uintmax_t total = 0;
  std::error_code raced;  // Another process may remove any of them first.
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    const std::string name = entry.path().filename();
    struct stat status{};
    if (lstat(entry.path().c_str(), &status) != 0 || !is_private(status)) continue;
    if (S_ISREG(status.st_mode) && is_cache_file(name)) {
      files.push_back({status.st_mtime, static_cast<std::uintmax_t>(status.st_size), entry.path()});
      total += files.back().bytes;
    } else if (name.starts_with(kWorkFolder) &&
               std::time(nullptr) - status.st_mtime > kAbandonedSeconds) {
      std::filesystem::remove_all(entry.path(), raced);
    }
  }
  std::ranges::sort(files, {}, &File::used);
  for (auto file = files.begin(); total > kMostBytes; total -= file++->bytes) {
    std::filesystem::remove(file->path, raced);
  }
}

}  // namespace devhal::detail
