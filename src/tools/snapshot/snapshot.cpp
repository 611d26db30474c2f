#include "tools/snapshot/snapshot.h"

#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <system_error>

#include "base/files.h"
#include "base/text.h"
#include "devhal/memory.h"
#include "runtime/op_settings.h"
#include "runtime/registry.h"
#include "sharing/sharing.h"
#include "stream/device_state.h"
#include "stream/wait.h"
#include "tools/snapshot/json.h"

namespace devhal {
namespace detail {
namespace {

constexpr std::size_t kUsualEvents = 1'000'000;
constexpr std::size_t kMostEvents = 100'000'000;

std::size_t parse_history(std::string_view text) {
  text = trimmed(text);
  if (text == "default") return Settings::kDefaultLimit;
  std::size_t events = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), events);
  if (error != std::errc() || end != text.end() || events > kMostEvents) {
    throw ValueError(concat("memory_history: ", quoted(text), " is not 0 (off), 1 (on) or a ",
                            "number of events up to ", kMostEvents));
  }
  return events;
}

void check_file_name(std::string_view what, const std::string& path) {
  if (const int error = file_name_error(path)) {
    throw ValueError(
        concat(what, ": ", quoted(path),
               error == EISDIR ? " is a folder; name a file in it" : " is not a path"));
  }
}

std::string take_snapshot(std::optional<Device> only, const std::string& error) {
  if (only && !only->is_host() && find_device(*only) == nullptr) require_counted(*only);
  if (find_device(DeviceType::cpu_shared) != nullptr) collect_shared();
  const Unlocked unlocked;
  std::vector<std::pair<Device, Survey>> surveys;
  for (DeviceState* state : open_devices()) {
    if (only && *only != state->device()) continue;
    surveys.emplace_back(state->device(), state->pool().survey());
  }
  return snapshot_json(surveys, error);
}

}  // namespace

bool set_snapshot_setting(Settings& settings, std::string_view key, std::string_view text) {
  if (key == "memory_history") {
    settings.memory_history = parse_history(text);
  } else if (key == "oom_snapshot") {
    const std::string path(text == "default" ? "" : text);
    check_file_name(key, path);
    settings.oom_snapshot = path;
  } else {
    return false;
  }
  return true;
}

void check_snapshot_settings(const Settings& settings) {
  if (settings.memory_history.value_or(0) != Settings::kDefaultLimit) {
    parse_history(std::to_string(settings.memory_history.value_or(0)));
  }
  check_file_name("oom_snapshot", settings.oom_snapshot.value_or(""));
}

void apply_snapshot_settings(const Settings& settings, PoolSettings& pool) {
  pool.oom_snapshot = anchor_dump_path(settings.oom_snapshot.value_or(""));
  std::size_t events = settings.memory_history.value_or(Settings::kDefaultLimit);
  if (events == Settings::kDefaultLimit) events = pool.oom_snapshot.empty() ? 0 : 1;
  pool.history = events == 1 ? kUsualEvents : events;
}

std::string snapshot_out_of_memory(const std::string& path, const std::string& error) {
  constexpr std::string_view kPid = "{pid}";
  std::string file = path;
  if (const std::size_t at = file.rfind(kPid); at != file.npos) {
    file.replace(at, kPid.size(), std::to_string(getpid()));
  }
  try {
    const std::string json = take_snapshot({}, error);
    const Unlocked unlocked;
    make_folders(file.substr(0, file.rfind('/')) + "/");
    replace_file(file, json);
    return "\nsnapshot: " + file;
  } catch (const std::exception& obstacle) {
    return concat("\nno snapshot: ", obstacle.what());
  }
}

}  // namespace detail

std::string memory_snapshot(std::optional<Device> device) {
  return detail::take_snapshot(device, "");
}

void save_memory_snapshot(const std::string& path, std::optional<Device> device) {
  using namespace detail;
  check_file_name("memory_snapshot", path);
  const std::string json = take_snapshot(device, "");
  try {
    const Unlocked unlocked;
    replace_file(path, json);
  } catch (const std::system_error& error) {
    throw ValueError(concat("memory_snapshot: cannot write ", path, ": ", error.code().message()));
  }
}

}  // namespace devhal
