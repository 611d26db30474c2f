#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "devhal/memory.h"

namespace devhal::detail::cpu {

// Each limit is the tightest over the process's control group and its ancestors, in version 1 or
// 2. `root` is put in front of every path that is read.

std::optional<double> cgroup_cores(const std::string& root = "");
std::optional<MemoryInfo> cgroup_memory(const std::string& root = "");

/// The number that follows `key` at the start of a line, or with no key the file's first word.
std::optional<std::size_t> read_number(const std::string& path, std::string_view key = "");

}  // namespace devhal::detail::cpu
