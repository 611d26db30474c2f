#pragma once

#include "devhal/settings.h"

// max_opqueue_num, err_msg_mode, dump and dump_path, which hold for the whole process.

namespace devhal::detail {

/// As `Settings::set`. Returns false for any other key.
bool set_op_setting(Settings& settings, std::string_view key, std::string_view text);
/// The value of DEVHAL_DUMP_PATH, taken from the working directory in which it was first read.
/// Needs `settings_mutex`.
std::string anchor_dump_path(const std::string& text);
bool has_op_settings(const Settings& settings);
/// Throws ValueError for a value that `Settings::set` would refuse.
void check_op_settings(const Settings& settings);
/// Takes over those of the four that `changes` has.
void overlay_op_settings(Settings& settings, const Settings& changes);

/// Puts the settings into force, with defaults for those that have no value. Needs
/// `settings_mutex`.
void apply_op_settings(const Settings& settings);

}  // namespace devhal::detail
