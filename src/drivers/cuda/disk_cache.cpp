#include "drivers/cuda/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "drivers/common/library.h"

namespace devhal::detail::cuda {
namespace {

constexpr std::size_t kDigits = 16;

void make_folders(const std::string& path) {
  for (std::size_t end = 0; end != path.npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
}

}  // namespace

std::string fingerprint(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  std::string digits(kDigits, '0');
  for (std::size_t i = 0; i < kDigits; ++i) digits[i] = "0123456789abcdef"[hash >> (4 * i) & 15];
  return digits;
}

DiskCache::DiskCache() : folder_(environment("DEVHAL_CUDA_CACHE")) {
  if (!folder_.empty()) return;
  if (const std::string caches = environment("XDG_CACHE_HOME"); !caches.empty()) {
    folder_ = caches + "/devhal/cuda";
  } else if (const std::string home = environment("HOME"); !home.empty()) {
    folder_ = home + "/.cache/devhal/cuda";
  }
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
  make_folders(folder_);
  const std::string path = folder_ + "/" + key;
  std::string draft = path + ".XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return;
  const std::string stored = fingerprint(contents) + contents;
  const bool whole = ::write(file, stored.data(), stored.size()) == std::ssize(stored);
  close(file);
  if (!whole || std::rename(draft.c_str(), path.c_str()) != 0) unlink(draft.c_str());
}

}  // namespace devhal::detail::cuda
