#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "devhal/settings.h"
#include "pool/pool_settings.h"

// The table of settings, and their values.

namespace devhal::detail {

/// What a setting acts on. Those from `process` on hold for the whole process.
enum class Reach : std::uint8_t {
  pool,
  observers,
  process,
  startup,  ///< Ascend's own library reads these when it starts.
};

bool has_any(const Settings& settings, Reach reach);
/// Takes over the values that `changes` has, of those from `least` on.
void overlay(Settings& settings, const Settings& changes, Reach least = Reach::pool);
/// Throws ValueError for a value that `Settings::set` would refuse.
void check(const Settings& settings);
/// Throws ValueError unless a file could have this name.
void check_file_name(std::string_view what, std::string_view path);

// These need the root's `settings_mutex`.

/// The environment's settings, under those that the program chose.
Settings settings_for(Device device);
PoolSettings pool_settings(Device device, const Settings& settings);
/// A path as from the working directory in which this text was first seen.
std::string anchor_path(const std::string& text);
/// The folder above all dumps, or "" if they are off.
std::string dump_folder(const Settings& settings);
/// Puts the settings of `Reach::process` into force, of those that have a value.
void apply_process_settings(const Settings& settings);
/// Puts the settings of `Reach::startup` into force, with defaults for those that have no value.
void apply_startup_settings(const Settings& settings);

/// Whether the user lets float32 products on a device round their inputs.
bool allows_rounded_inputs(Device device);

/// DEVHAL_DEVICE, or cpu(0).
Device device_from_environment();
/// How long handles in flight last once their running sender has let go of the memory.
std::chrono::seconds handle_lifetime_from_environment();

}  // namespace devhal::detail
