#include "drivers/cpu/memory/cgroup.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <vector>

namespace devhal::detail::cpu {
namespace {

struct Group {
  std::string directory;
  bool unified;  ///< Version 2.
};

std::vector<std::string> lines_of(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != text.npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

bool lists(std::string_view list, std::string_view name) {
  const auto names = split(list, ',');
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::optional<std::size_t> number(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  std::size_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) return {};
  return value;
}

/// The process's group in one hierarchy, from lines such as "4:cpu,cpuacct:/a/b" and "0::/a/b".
std::optional<std::string> own_group(const std::string& root, std::string_view controller) {
  for (const std::string& line : lines_of(root + "/proc/self/cgroup")) {
    const auto fields = split(line, ':');
    if (fields.size() >= 3 && lists(fields[1], controller)) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return {};
}

/// Every visible group that may limit the process.
std::vector<Group> groups(const std::string& root, std::string_view controller) {
  std::vector<Group> found;
  for (const std::string& line : lines_of(root + "/proc/self/mountinfo")) {
    const auto fields = split(line, ' ');
    const auto dash = std::find(fields.begin(), fields.end(), "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 4) continue;
    const bool unified = dash[1] == "cgroup2";
    if (!unified && !(dash[1] == "cgroup" && lists(dash[3], controller))) continue;
    const auto group = own_group(root, unified ? "" : controller);
    if (!group) continue;

    // A container's mount starts partway down the hierarchy.
    const std::string_view mounted = fields[3] == "/" ? "" : fields[3];
    std::string below = group->starts_with(mounted) ? group->substr(mounted.size()) : "";
    const std::string top = root + std::string(fields[4]);
    for (; below.size() > 1 && below[0] == '/'; below.resize(below.rfind('/'))) {
      found.push_back({top + below, unified});
    }
    found.push_back({top, unified});
  }
  return found;
}

std::optional<double> cores_of(const Group& group) {
  std::optional<std::size_t> quota;
  std::optional<std::size_t> period;
  if (!group.unified) {
    quota = read_number(group.directory + "/cpu.cfs_quota_us");
    period = read_number(group.directory + "/cpu.cfs_period_us");
  } else if (const auto lines = lines_of(group.directory + "/cpu.max"); !lines.empty()) {
    const auto words = split(lines[0], ' ');
    quota = number(words.front());
    period = number(words.back());
  }
  if (!quota || period.value_or(0) == 0) return {};
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

std::optional<MemoryInfo> memory_of(const Group& group) {
  const std::string prefix = group.directory + "/memory.";
  const auto limit = read_number(prefix + (group.unified ? "max" : "limit_in_bytes"));
  if (!limit) return {};
  const auto usage = read_number(prefix + (group.unified ? "current" : "usage_in_bytes"));
  const auto cache =
      read_number(prefix + "stat", group.unified ? "inactive_file " : "total_inactive_file ");
  const std::size_t used = usage.value_or(0) - std::min(usage.value_or(0), cache.value_or(0));
  return MemoryInfo{.free = *limit - std::min(*limit, used), .total = *limit};
}

}  // namespace

std::optional<std::size_t> read_number(const std::string& path, std::string_view key) {
  for (const std::string_view line : lines_of(path)) {
    if (line.starts_with(key)) return number(line.substr(key.size()));
  }
  return {};
}

std::optional<double> cgroup_cores(const std::string& root) {
  std::optional<double> least;
  for (const Group& group : groups(root, "cpu")) {
    if (const auto cores = cores_of(group)) least = std::min(*cores, least.value_or(*cores));
  }
  return least;
}

std::optional<MemoryInfo> cgroup_memory(const std::string& root) {
  std::optional<MemoryInfo> least;
  for (const Group& group : groups(root, "memory")) {
    if (const auto memory = memory_of(group)) {
      const MemoryInfo other = least.value_or(*memory);
      least = {std::min(memory->free, other.free), std::min(memory->total, other.total)};
    }
  }
  return least;
}

}  // namespace devhal::detail::cpu
