#include "tools/dump/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <mutex>
#include <vector>

#include "base/files.h"
#include "base/lifecycle.h"
#include "base/spin.h"
#include "base/text.h"

namespace devhal::detail {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr std::size_t kMostKept = 20;
constexpr int kBurst = 10;
constexpr std::chrono::seconds kInterval{10};

struct DumpState {
  SpinLock lock;
  std::string root;
  SteadyClock::time_point paid_until = SteadyClock::time_point::min();  ///< Each dump moves it on.
};

DumpState& store() {
  static auto* const state = new DumpState;
  return *state;
}

HeldAcrossFork store_across_fork(store().lock);

/// The sorted names in a folder that match a pattern.
std::vector<std::string> matching(const std::string& folder, const char* pattern) {
  std::vector<std::string> names;
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return names;
  while (const dirent* entry = readdir(listing)) {
    if (fnmatch(pattern, entry->d_name, 0) == 0) names.emplace_back(entry->d_name);
  }
  closedir(listing);
  std::sort(names.begin(), names.end());
  return names;
}

bool is_own_folder(const struct stat& status) {
  return S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

/// "20260131-235959.000123", in UTC, so that names sort by age.
std::string timestamp() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm parts{};
  gmtime_r(&now.tv_sec, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y%m%d-%H%M%S.", &parts);
  return text.data() + std::to_string(1'000'000 + now.tv_nsec / 1000).substr(1);
}

}  // namespace

void set_dump_root(const std::string& path) {
  const std::lock_guard lock(store().lock);
  if (store().root != path) store().paid_until = SteadyClock::time_point::min();
  store().root = path;
}

DumpPermit permit_dump() {
  DumpState& state = store();
  const SteadyClock::time_point now = SteadyClock::now();
  const std::lock_guard lock(state.lock);
  if (state.root.empty()) return {};
  const SteadyClock::time_point paid_until = std::max(state.paid_until, now) + kInterval;
  if (paid_until > now + kBurst * kInterval) return {true, ""};
  state.paid_until = paid_until;
  return {true, state.root};
}

std::string make_dump_folder(const std::string& root) {
  make_folders(root);
  std::vector<std::string> own;
  for (const std::string& name : matching(root, "dump-[0-9]???????[-]??????.??????[-]??????")) {
    const std::string folder = concat(root, "/", name);
    if (struct stat status{}; lstat(folder.c_str(), &status) == 0 && is_own_folder(status)) {
      own.push_back(folder);
    }
  }
  for (std::size_t i = 0; i + kMostKept <= own.size(); ++i) remove_dump(own[i]);
  return make_unique_folder(concat(root, "/dump-", timestamp(), "-"));
}

void remove_dump(const std::string& folder) {
  // In a shared folder, somebody may have put a link here.
  const int handle = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (handle < 0) return;
  if (struct stat status{}; fstat(handle, &status) != 0 || !is_own_folder(status)) {
    close(handle);
    return;
  }
  for (const char* pattern : {"input[0-9]*.npy", "output[0-9]*.npy", kManifestName}) {
    for (const std::string& name : matching(folder, pattern)) unlinkat(handle, name.c_str(), 0);
  }
  close(handle);
  rmdir(folder.c_str());
}

}  // namespace devhal::detail
