#include "runtime/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <map>

#include "base/affinity.h"
#include "base/files.h"
#include "base/last_error.h"
#include "base/parse.h"
#include "base/text.h"
#include "devhal/detail/frontend.h"
#include "devhal/diagnostics.h"
#include "drivers/table.h"
#include "runtime/mxnet_settings.h"
#include "runtime/op_cache.h"
#include "runtime/root.h"

namespace devhal {
namespace detail {
namespace {

using Text = std::string_view;

constexpr int kMostThreads = 4096;
constexpr std::size_t kMostEvents = 100'000'000;

std::atomic<bool> startup_applied{false};
std::atomic<bool> errors_by_thread{false};
std::atomic<bool> tf32_allowed{false};
std::atomic<bool> hf32_allowed{false};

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

std::size_t parse_step(Text key, Text text) {
  return is_default(text) ? 0 : parse_bytes(key, text);
}

bool parse_switch(Text key, Text text) {
  if (is_default(text)) return false;
  if (const auto on = parse_boolean(text)) return *on;
  throw ValueError(concat(key, ": ", quoted(text), " is not a boolean: use 1 or 0, true or false"));
}

/// Reads "0-3,8".
std::vector<int> parse_cores(Text key, Text text) {
  std::vector<int> cores;
  if (is_default(text)) return cores;
  for (std::size_t begin = 0, end = 0; begin <= text.size(); begin = end + 1) {
    end = std::min(text.find(',', begin), text.size());
    const Text range = text.substr(begin, end - begin);
    const std::size_t dash = range.find('-');
    const auto first = parse_count(range.substr(0, dash), 0, kMostCores - 1);
    const auto last = dash == Text::npos
                          ? first
                          : parse_count(range.substr(dash + 1), first.value_or(0), kMostCores - 1);
    if (!first || !last || cores.size() >= kMostCores) {
      throw ValueError(concat(key, ": ", quoted(text), " is not a list of cores such as '0-3,8'"));
    }
    for (std::size_t core = *first; core <= *last; ++core) cores.push_back(static_cast<int>(core));
  }
  return cores;
}

int parse_threads(Text key, Text text) {
  if (is_default(text)) return 0;
  if (const auto count = parse_count(text, 0, kMostThreads)) return static_cast<int>(*count);
  throw ValueError(concat(key, ": ", quoted(text), " is not a count from 1 to ", kMostThreads,
                          ", or 0 for the default"));
}

std::size_t parse_capacity(Text key, Text text) {
  if (is_default(text)) return 0;
  if (const auto count = parse_count(text, 1, INT_MAX)) return *count;
  throw ValueError(concat(key, ": ", quoted(text), " is not a count from 1 to ", INT_MAX));
}

std::size_t parse_history(Text key, Text text) {
  if (is_default(text)) return Settings::kDefaultLimit;
  if (const auto on = parse_boolean(text)) return *on ? 1 : 0;
  if (const auto count = parse_count(text, 0, kMostEvents)) return *count;
  throw ValueError(concat(key, ": ", quoted(trimmed(text)), " is not 0 (off), 1 (on) or a ",
                          "number of events up to ", kMostEvents));
}

/// Whether the text is `other` rather than `usual`, the default.
bool is_other(std::string_view key, std::string_view text, const char* usual, const char* other) {
  if (text != usual && text != other && text != "default") {
    throw ValueError(
        concat(key, ": ", quoted(text), " is not ", quoted(usual), " or ", quoted(other)));
  }
  return text == other;
}

Hazards parse_hazards(Text key, Text text) {
  return parse_choice<Hazards>(key, text, {"order", "check"});
}

PoolKind parse_pool(Text key, Text text) {
  return parse_choice<PoolKind>(key, text, {"remap", "segment", "naive", "round", "none"});
}

ErrorScope parse_error_scope(Text key, Text text) {
  return is_other(key, text, "1", "0") ? ErrorScope::thread : ErrorScope::process;
}

DumpScene parse_dump(Text /*key*/, Text text) {
  const bool off = is_other("dump_scene", text, "lite_exception", "lite_exception:disable");
  return off ? DumpScene::disabled : DumpScene::lite_exception;
}

/// Something that exists at the path must be a folder, or must not be one.
void check_path(Text what, Text path, bool folder) {
  const std::string name(path);
  const int error = file_name_error(name);
  const char* fault = error != 0 ? "is not a path" : nullptr;
  if (error == EISDIR) fault = folder ? nullptr : "is a folder; name a file in it";
  if (error == 0 && folder && access(name.c_str(), F_OK) == 0) fault = "is not a folder";
  if (fault != nullptr) throw ValueError(concat(what, ": ", quoted(path), " ", fault));
}

template <bool Folder>
std::string parse_path(Text key, Text text) {
  if (text == "default") return "";
  check_path(key, text, Folder);
  return std::string(text);
}

/// So that dumps stay where they were asked for when the program changes its directory.
std::string absolute(const std::string& path) {
  if (path.empty() || path[0] == '/') return path;
  const std::unique_ptr<char, void (*)(void*)> here(getcwd(nullptr, 0), std::free);
  return here ? concat(here.get(), "/", path) : "";
}

/// One setting. Its variable is DEVHAL_ and the key in capitals.
struct Row {
  const char* key;
  Reach reach;
  void (*parse)(Settings& settings, Text key, Text text);
  /// Returns whether `from` has a value.
  bool (*copy)(Settings& to, const Settings& from);
};

template <auto Field, auto Parse>
constexpr Row row(const char* key, Reach reach) {
  return {key, reach, [](Settings& to, Text name, Text text) { to.*Field = Parse(name, text); },
          [](Settings& to, const Settings& from) {
            if (from.*Field) to.*Field = from.*Field;
            return (from.*Field).has_value();
          }};
}

/// A limit is in `Bytes` or in `Share`, and a new value of either replaces both.
template <auto Bytes, auto Share>
constexpr Row limit_row(const char* key) {
  return {key, Reach::pool,
          [](Settings& to, Text name, Text text) {
            const std::optional<double> share = parse_share(name, text);
            if (share) {
              (to.*Bytes).reset();
            } else {
              to.*Bytes = is_default(text) ? Settings::kDefaultLimit : parse_bytes(name, text);
            }
            to.*Share = share;
          },
          [](Settings& to, const Settings& from) {
            if (!(from.*Bytes) && !(from.*Share)) return false;
            to.*Bytes = from.*Bytes;
            to.*Share = from.*Share;
            return true;
          }};
}

constexpr std::array kRows = {
    row<&Settings::hazards, parse_hazards>("hazards", Reach::observers),
    limit_row<&Settings::memory_limit, &Settings::memory_share>("memory_limit"),
    limit_row<&Settings::cache_limit, &Settings::cache_share>("cache_limit"),
    row<&Settings::pool, parse_pool>("pool", Reach::pool),
    row<&Settings::init_size, parse_step>("init_size", Reach::pool),
    row<&Settings::increase_size, parse_step>("increase_size", Reach::pool),
    row<&Settings::threads, parse_threads>("threads", Reach::process),
    row<&Settings::cpu_affinity, parse_cores>("cpu_affinity", Reach::process),
    row<&Settings::launch_blocking, parse_switch>("launch_blocking", Reach::process),
    row<&Settings::allow_tf32, parse_switch>("allow_tf32", Reach::process),
    row<&Settings::allow_hf32, parse_switch>("allow_hf32", Reach::process),
    row<&Settings::max_opqueue_num, parse_capacity>("max_opqueue_num", Reach::startup),
    row<&Settings::err_msg_mode, parse_error_scope>("err_msg_mode", Reach::startup),
    row<&Settings::dump, parse_dump>("dump", Reach::startup),
    row<&Settings::dump_path, parse_path<true>>("dump_path", Reach::startup),
    row<&Settings::memory_history, parse_history>("memory_history", Reach::observers),
    row<&Settings::oom_snapshot, parse_path<false>>("oom_snapshot", Reach::observers),
};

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

/// A variable's text as the setting takes it. DEVHAL_DUMP may be a boolean.
std::string from_variable(Text key, const char* text) {
  if (key == "dump_path" && text != Text("default")) return anchor_path(text);
  const std::optional<bool> on = parse_boolean(text);
  if (on && key == "dump") return *on ? "lite_exception" : "lite_exception:disable";
  return text;
}

Settings settings_from_environment() {
  Settings settings;
  for (const Row& row : kRows) {
    std::string variable = concat("DEVHAL_", row.key);
    for (char& letter : variable) letter = static_cast<char>(std::toupper(letter));
    read_variable(variable.c_str(), [&](const char* text) {
      row.parse(settings, row.key, from_variable(row.key, text));
    });
  }
  return settings;
}

/// The first count in OMP_NUM_THREADS, or 0. The variable is not ours, so a bad value is no error.
int openmp_threads() {
  std::size_t count = 0;
  read_variable("OMP_NUM_THREADS", [&](Text text) {
    count = parse_count(text.substr(0, text.find(',')), 1, kMostThreads).value_or(0);
  });
  return static_cast<int>(count);
}

void check_share(Text key, std::optional<double> share, bool has_bytes) {
  if (!share) return;
  if (has_bytes) throw ValueError(concat(key, " and a limit in bytes are both given; choose one"));
  if (*share >= 0 && *share <= 1) return;
  throw ValueError(concat(key, ": ", *share, " is not from 0 to 1"));
}

/// The environment counts even before any device is open.
void require_startup_settings() {
  if (startup_applied) return;
  const Unlocked unlocked;
  const std::lock_guard lock(root().settings_mutex);
  apply_startup_settings(settings_for(Device()));
}

}  // namespace

bool has_any(const Settings& settings, Reach reach) {
  Settings unused;
  return std::ranges::any_of(
      kRows, [&](const Row& row) { return row.reach == reach && row.copy(unused, settings); });
}

void overlay(Settings& settings, const Settings& changes, Reach least) {
  for (const Row& row : kRows) {
    if (row.reach >= least) row.copy(settings, changes);
  }
  if (changes.dump_path) settings.dump_path = absolute(*changes.dump_path);
}

void check(const Settings& settings) {
  if (settings.threads) parse_threads("threads", std::to_string(*settings.threads));
  if (const std::size_t count = settings.max_opqueue_num.value_or(0)) {
    parse_capacity("max_opqueue_num", std::to_string(count));
  }
  if (const std::size_t events = settings.memory_history.value_or(0);
      events != Settings::kDefaultLimit) {
    parse_history("memory_history", std::to_string(events));
  }
  check_share("memory_share", settings.memory_share, settings.memory_limit.has_value());
  check_share("cache_share", settings.cache_share, settings.cache_limit.has_value());
  if (settings.cpu_affinity) require_cores(*settings.cpu_affinity);
  check_path("dump_path", settings.dump_path.value_or(""), true);
  check_file_name("oom_snapshot", settings.oom_snapshot.value_or(""));
}

void check_file_name(Text what, Text path) { check_path(what, path, false); }

Settings settings_for(Device device) {
  Settings settings = settings_from_environment();
  overlay(settings, root().chosen_everywhere);
  const auto own = root().chosen_by_device.find(device);
  if (own != root().chosen_by_device.end()) overlay(settings, own->second);
  return settings;
}

PoolSettings pool_settings(Device device, const Settings& settings) {
  PoolSettings pool = mxnet_pool_settings(device.type());
  pool.kind = settings.pool.value_or(pool.kind);
  pool.memory_limit = settings.memory_limit.value_or(pool.memory_limit);
  pool.cache_limit = settings.cache_limit.value_or(pool.cache_limit);
  pool.memory_share = settings.memory_share;
  pool.cache_share = settings.cache_share;
  pool.init_size = settings.init_size.value_or(0);
  pool.increase_size = settings.increase_size.value_or(0);
  if (pool.kind == PoolKind::remap && pool.grows_in_steps()) pool.kind = PoolKind::segment;
  return pool;
}

std::string anchor_path(const std::string& text) {
  static auto* const known = new std::map<std::string, std::string>;
  return known->try_emplace(text, absolute(text)).first->second;
}

std::string dump_folder(const Settings& settings) {
  if (settings.dump == DumpScene::disabled) return "";
  if (settings.dump_path && !settings.dump_path->empty()) return *settings.dump_path;
  const std::string cache = cache_folder();
  return cache.empty() ? "" : cache + "/dumps";
}

void apply_process_settings(const Settings& settings) {
  if (settings.cpu_affinity) bind_threads(*settings.cpu_affinity);
  const int threads = settings.threads.value_or(0) != 0 ? *settings.threads : openmp_threads();
  if (threads != 0 || settings.threads || settings.cpu_affinity) {
    for_each_driver([&](DeviceType /*type*/, Driver& driver) { driver.set_threads(threads); });
  }
  if (settings.launch_blocking) StreamState::launch_blocking = *settings.launch_blocking;
  if (settings.allow_tf32) tf32_allowed = *settings.allow_tf32;
  if (settings.allow_hf32) hf32_allowed = *settings.allow_hf32;
}

bool allows_rounded_inputs(Device device) {
  return (device.type() == DeviceType::gpu && tf32_allowed) ||
         (device.type() == DeviceType::ascend && hf32_allowed);
}

void apply_startup_settings(const Settings& settings) {
  const StartupSettings startup{.cached_ops = settings.max_opqueue_num.value_or(0),
                                .errors_by_thread = settings.err_msg_mode == ErrorScope::thread,
                                .dump_folder = dump_folder(settings),
                                .chosen = has_any(settings, Reach::startup)};
  set_op_cache_capacity(startup.cached_ops != 0 ? startup.cached_ops : kDefaultOpCacheCapacity);
  errors_by_thread = startup.errors_by_thread;
  for_each_driver([&](DeviceType /*type*/, Driver& driver) { driver.set_startup(startup); });
  notify_all(&Observer::configured, std::nullopt, settings);
  startup_applied = true;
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
  std::optional<std::size_t> seconds = 3600;
  read_variable("DEVHAL_HANDLE_LIFETIME", [&](const char* text) {
    seconds = parse_count(text, 1, INT32_MAX);
    if (seconds) return;
    throw ValueError(concat(quoted(text), " is not a count of seconds from 1 to ", INT32_MAX));
  });
  return std::chrono::seconds(*seconds);
}

}  // namespace detail

void Settings::set(std::string_view key, std::string_view text) {
  using namespace detail;
  std::vector<std::string> keys;
  for (const Row& row : kRows) {
    if (row.key == key) return row.parse(*this, key, text);
    keys.emplace_back(row.key);
  }
  throw ValueError(concat(quoted(key), " is not a setting: use ", list_choices(keys)));
}

OpCacheInfo op_cache_info() {
  detail::require_startup_settings();
  return detail::op_cache_state();
}

std::optional<std::string> last_error() {
  detail::require_startup_settings();
  return detail::errors_by_thread ? detail::last_error_of_thread()
                                  : detail::last_error_of_process();
}

}  // namespace devhal
