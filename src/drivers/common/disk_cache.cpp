#include "drivers/common/disk_cache.h"

#include <cstdint>
#include <system_error>

#include "base/files.h"
#include "drivers/common/library.h"

namespace devhal::detail {
namespace {

constexpr std::size_t kDigits = 16;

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
  if (folder_.empty()) return {};
  std::string stored;
  try {
    stored = read_file(folder_ + "/" + key);
  } catch (const std::system_error&) {
    return {};
  }
  if (stored.size() <= kDigits) return {};
  std::string contents = stored.substr(kDigits);
  if (!stored.starts_with(fingerprint(contents))) return {};
  return contents;
}

void DiskCache::write(const std::string& key, const std::string& contents) const {
  if (folder_.empty()) return;
  try {
    make_folders(folder_);
    write_and_rename(folder_ + "/" + key, {fingerprint(contents), contents});
  } catch (const std::system_error&) {
    return;  // The next process compiles again.
  }
}

}  // namespace devhal::detail
