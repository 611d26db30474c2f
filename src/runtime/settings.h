#pragma once

#include <chrono>
#include <mutex>

#include "devhal/settings.h"
#include "pool/pool.h"

namespace devhal::detail {

/// Held while a device opens, so that it misses no setting. Take it with the front end unlocked.
std::mutex& settings_mutex();

/// The environment's settings, under those that the program chose. Needs `settings_mutex`.
Settings settings_for(Device device);
PoolSettings pool_settings(Device device, const Settings& settings);

/// DEVHAL_DEVICE, or cpu(0).
Device device_from_environment();
/// How long handles in flight last once their running sender has let go of the memory.
std::chrono::seconds handle_lifetime_from_environment();

}  // namespace devhal::detail
