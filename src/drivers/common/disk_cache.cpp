#include "drivers/common/disk_cache.h"

#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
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
  std::FILE* file = folder_.empty() ? nullptr : std::fopen((folder_ + "/" + key).c_str(), "rbe");
  if (file == nullptr) return {};
  std::string stored;
  std::array<char, 4096> block{};
  for (std::size_t got = block.size(); got == block.size();) {
    got = std::fread(block.data(), 1, block.size(), file);
    stored.append(block.data(), got);
  }
  std::fclose(file);
  if (stored.size() <= kDigits) return {};
  std::string contents = stored.substr(kDigits);
  if (!stored.starts_with(fingerprint(contents))) return {};
  return contents;
}

void DiskCache::write(const std::string& key, const std::string& contents) const {
  if (folder_.empty()) return;
  try {
    make_folders(folder_);
  } catch (const std::system_error&) {
    return;
  }
  const std::string path = folder_ + "/" + key;
  std::string draft = path + ".XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return;
  const std::string stored = fingerprint(contents) + contents;
  const bool whole = ::write(file, stored.data(), stored.size()) == std::ssize(stored);
  close(file);
  if (!whole || std::rename(draft.c_str(), path.c_str()) != 0) unlink(draft.c_str());
}

}  // namespace devhal::detail
