// The kernel's files about control groups.

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "base/text.h"
#include "drivers/cpu/memory/cgroup.h"
#include "fuzz/target.h"

namespace devhal::fuzz {
namespace {

using namespace detail;

/// Stands in for the root of the file system.
class FakeRoot {
 public:
  FakeRoot() {
    const char* parent = std::getenv("TMPDIR");
    path_ = concat(parent != nullptr ? parent : "/tmp", "/devhal-fuzz-XXXXXX");
    require(mkdtemp(path_.data()) != nullptr, "a temporary folder can be made");
    for (const char* folder : kFolders) mkdir((path_ + folder).c_str(), S_IRWXU);
  }
  ~FakeRoot() {
    for (const char* file : kFiles) unlink((path_ + file).c_str());
    for (std::size_t i = kFolders.size(); i-- > 0;) rmdir((path_ + kFolders[i]).c_str());
  }

  /// `contents` has those of `kFiles`, between bars.
  const std::string& fill(std::string_view contents) const {
    for (const char* name : kFiles) {
      const std::string path = path_ + name;
      const std::string text(take_until(contents, '|'));
      unlink(path.c_str());  // Some file systems flush a file that is truncated.
      std::FILE* file = std::fopen(path.c_str(), "we");
      require(file != nullptr, "a temporary file can be written");
      std::fwrite(text.data(), 1, text.size(), file);
      std::fclose(file);
    }
    return path_;
  }

 private:
  static constexpr std::array kFolders = {"", "/proc", "/proc/self", "/g", "/g/a"};
  static constexpr std::array kFiles = {"/proc/self/mountinfo",
                                        "/proc/self/cgroup",
                                        "/g/a/cpu.max",
                                        "/g/memory.max",
                                        "/g/memory.current",
                                        "/g/memory.stat",
                                        "/g/cpu.cfs_quota_us",
                                        "/g/cpu.cfs_period_us",
                                        "/g/a/memory.limit_in_bytes",
                                        "/g/a/memory.usage_in_bytes"};

  std::string path_;
};

bool cgroup_files(std::string_view input) {
  if (input.find("..") != input.npos) return false;  // It would lead out of the folder.
  static const FakeRoot fake;
  const std::string& root = fake.fill(input);
  const std::optional<double> cores = cpu::cgroup_cores(root + "/");
  const std::optional<MemoryInfo> memory = cpu::cgroup_memory(root + "/");
  require(!cores || (std::isfinite(*cores) && *cores >= 0), "a quota is a number of cores");
  require(!memory || memory->free <= memory->total, "no more than the limit is free");
  return cores || memory;
}

}  // namespace

std::vector<Target> file_targets() {
  return {
      {"cgroup",
       cgroup_files,
       {"1 2 0:3 / /g rw - cgroup2 none rw\n|0::/a\n|150000 100000\n|4096\n|1024\n|inactive_file 8",
        "1 2 0:3 /b /g rw x:1 - cgroup none rw,cpu,memory\n|4:cpu,memory:/b/a\n|||||50|100|90|10"}},
  };
}

}  // namespace devhal::fuzz
