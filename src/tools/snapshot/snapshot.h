#pragma once

#include <string>
#include <string_view>

#include "devhal/settings.h"
#include "pool/pool_settings.h"

namespace devhal::detail {

/// Sets `memory_history` or `oom_snapshot` from text. False for any other key.
bool set_snapshot_setting(Settings& settings, std::string_view key, std::string_view text);
/// Throws ValueError if either of them has a value that cannot work.
void check_snapshot_settings(const Settings& settings);
/// Needs `settings_mutex`.
void apply_snapshot_settings(const Settings& settings, PoolSettings& pool);

/// Writes a snapshot for an out-of-memory error. Returns the line to add to its message.
std::string snapshot_out_of_memory(const std::string& path, const std::string& error);

}  // namespace devhal::detail
