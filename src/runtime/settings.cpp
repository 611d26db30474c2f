#include "runtime/settings.h"

#include <array>
#include <charconv>
#include <cstdlib>
#include <map>

#include "base/text.h"
#include "drivers/table.h"
#include "runtime/mxnet_settings.h"
#include "runtime/op_settings.h"
#include "runtime/registry.h"
#include "stream/device_state.h"
#include "stream/wait.h"
#include "tools/races/checker.h"
#include "tools/snapshot/snapshot.h"

namespace devhal {
namespace detail {
namespace {

constexpr int kMostThreads = 4096;

struct Chosen {
  std::mutex mutex;
  Settings everywhere;
  std::map<Device, Settings> by_device;
};

Chosen& chosen() {
  static auto* const state = new Chosen;
  return *state;
}

void overlay(Settings& settings, const Settings& changes) {
  if (changes.hazards) settings.hazards = changes.hazards;
  if (changes.memory_limit) settings.memory_limit = changes.memory_limit;
  if (changes.cache_limit) settings.cache_limit = changes.cache_limit;
  if (changes.pool) settings.pool = changes.pool;
  if (changes.threads) settings.threads = changes.threads;
  if (changes.memory_history) settings.memory_history = changes.memory_history;
  if (changes.oom_snapshot) settings.oom_snapshot = changes.oom_snapshot;
  overlay_op_settings(settings, changes);
}

bool is_default(std::string_view text) { return trimmed(text) == "default"; }

/// The value of an enum whose names, in order, are `names`. The first is the default.
template <class Enum>
Enum parse_choice(std::string_view key, std::string_view text,
                  std::initializer_list<std::string_view> names) {
  if (is_default(text)) return Enum{};
  std::string listed;
  for (const std::string_view& name : names) {
    if (name == trimmed(text)) return static_cast<Enum>(&name - names.begin());
    listed += concat(listed.empty() ? "" : ", ", quoted(name));
  }
  throw ValueError(concat(key, ": ", quoted(text), " is not one of ", listed));
}

std::size_t parse_limit(std::string_view key, std::string_view text) {
  return is_default(text) ? Settings::kDefaultLimit : parse_bytes(key, text);
}

int parse_threads(std::string_view text) {
  if (is_default(text)) return 0;
  const std::string_view digits = trimmed(text);
  int threads = -1;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), threads);
  if (error != std::errc() || end != digits.end() || threads < 0 || threads > kMostThreads) {
    throw ValueError(concat("threads: ", quoted(text), " is not a count from 1 to ", kMostThreads,
                            ", or 0 for all usable cores"));
  }
  return threads;
}

/// Calls `read` with a variable's text, if it is set, and names the variable in any error.
template <class Read>
void read_variable(const char* variable, Read read) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return;
  try {
    read(text);
  } catch (const ValueError& error) {
    throw ValueError(concat("the environment variable ", variable, " is wrong: ", error.what()));
  }
}

Settings settings_from_environment() {
  Settings settings;
  for (const char* variable :
       {"DEVHAL_HAZARDS", "DEVHAL_MEMORY_LIMIT", "DEVHAL_CACHE_LIMIT", "DEVHAL_POOL",
        "DEVHAL_THREADS", "DEVHAL_MAX_OPQUEUE_NUM", "DEVHAL_ERR_MSG_MODE", "DEVHAL_DUMP",
        "DEVHAL_DUMP_PATH", "DEVHAL_MEMORY_HISTORY", "DEVHAL_OOM_SNAPSHOT"}) {
    const std::string key = lower_case(variable + std::string_view("DEVHAL_").size());
    read_variable(variable, [&](const char* text) {
      settings.set(key, key == "dump_path" ? anchor_dump_path(text) : text);
    });
  }
  return settings;
}

/// Applies changes to the pools of open devices: to all of them, or to none.
void reconfigure_pools(const Settings& changes, std::optional<Device> only) {
  std::vector<std::pair<DeviceState*, Settings>> before;
  for (DeviceState* state : open_devices()) {
    if (only && *only != state->device()) continue;
    before.emplace_back(state, settings_for(state->device()));
  }
  for (auto next = before.begin(); next != before.end(); ++next) {
    Settings settings = next->second;
    overlay(settings, changes);
    try {
      next->first->pool().configure(pool_settings(next->first->device(), settings));
    } catch (...) {
      for (auto done = before.begin(); done != next; ++done) {
        done->first->pool().configure(pool_settings(done->first->device(), done->second));
      }
      throw;
    }
  }
}

/// Needs `settings_mutex`.
void choose_op_settings(const Settings& changes) {
  Settings effective = settings_for(Device());  // First, since the environment may be wrong.
  overlay_op_settings(effective, changes);
  overlay_op_settings(chosen().everywhere, changes);
  for (auto& [device, own] : chosen().by_device) overlay_op_settings(own, changes);
  apply_op_settings(effective);
}

}  // namespace

std::mutex& settings_mutex() { return chosen().mutex; }

Settings settings_for(Device device) {
  Settings settings = settings_from_environment();
  overlay(settings, chosen().everywhere);
  const auto own = chosen().by_device.find(device);
  if (own != chosen().by_device.end()) overlay(settings, own->second);
  return settings;
}

PoolSettings pool_settings(Device device, const Settings& settings) {
  PoolSettings pool = mxnet_pool_settings(device.type());
  pool.kind = settings.pool.value_or(pool.kind);
  pool.memory_limit = settings.memory_limit.value_or(pool.memory_limit);
  pool.cache_limit = settings.cache_limit.value_or(pool.cache_limit);
  apply_snapshot_settings(settings, pool);
  return pool;
}

std::size_t parse_size(std::string_view what, std::string_view text) {
  return parse_bytes(what, text);
}

Device device_from_environment() {
  Device device;
  read_variable("DEVHAL_DEVICE", [&](const char* text) { device = Device::parse(text); });
  return device;
}

std::chrono::seconds handle_lifetime_from_environment() {
  std::int32_t seconds = 3600;
  read_variable("DEVHAL_HANDLE_LIFETIME", [&](const char* text) {
    const std::string_view digits = trimmed(text);
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), seconds);
    if (error != std::errc() || end != digits.end() || seconds < 1) {
      throw ValueError(concat(quoted(text), " is not a count of seconds from 1 to ", INT32_MAX));
    }
  });
  return std::chrono::seconds(seconds);
}

}  // namespace detail

void Settings::set(std::string_view key, std::string_view text) {
  using namespace detail;
  if (key == "hazards") {
    hazards = parse_choice<Hazards>(key, text, {"order", "check"});
  } else if (key == "memory_limit") {
    memory_limit = parse_limit(key, text);
  } else if (key == "cache_limit") {
    cache_limit = parse_limit(key, text);
  } else if (key == "pool") {
    pool = parse_choice<PoolKind>(key, text, {"remap", "segment", "naive", "round", "none"});
  } else if (key == "threads") {
    threads = parse_threads(text);
  } else if (!set_op_setting(*this, key, text) && !set_snapshot_setting(*this, key, text)) {
    throw ValueError(concat(quoted(key), " is not a setting: use hazards, memory_limit, ",
                            "cache_limit, pool, threads, max_opqueue_num, err_msg_mode, dump, ",
                            "dump_path, memory_history or oom_snapshot"));
  }
}

void configure(const Settings& settings, std::optional<Device> device) {
  using namespace detail;
  if (settings.threads) parse_threads(std::to_string(*settings.threads));
  check_op_settings(settings);
  check_snapshot_settings(settings);
  const Unlocked unlocked;
  const std::lock_guard lock(settings_mutex());
  if (settings.pool || settings.memory_limit || settings.cache_limit || settings.memory_history ||
      settings.oom_snapshot) {
    reconfigure_pools(settings, device);
  }
  if (has_op_settings(settings)) choose_op_settings(settings);
  Chosen& state = chosen();
  if (device) overlay(state.by_device[*device], settings);
  const Settings shared = device ? Settings{.threads = settings.threads} : settings;
  overlay(state.everywhere, shared);
  for (auto& [other, own] : state.by_device) overlay(own, shared);
  if (settings.hazards) {
    for (DeviceState* open : open_devices()) {
      if (!device || *device == open->device()) races::set_hazards(*open, *settings.hazards);
    }
  }
  if (settings.threads) {
    for (const DeviceType type : driver_types()) find_driver(type)->set_threads(*settings.threads);
  }
}

void configure_before_start(const Settings& settings, DeviceType type) {
  using namespace detail;
  check_op_settings(settings);
  const Unlocked unlocked;
  const std::lock_guard lock(settings_mutex());
  if (Driver* driver = find_driver(type); driver != nullptr && driver->started()) {
    throw DeviceError(concat("too late: the library of the ", Device(type).target(),
                             " target read its settings when a device was first used; set them ",
                             "before that, or use configure() to change them for devhal alone"));
  }
  choose_op_settings(settings);
}

}  // namespace devhal
