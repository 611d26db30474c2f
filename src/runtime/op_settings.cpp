#include "runtime/op_settings.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <map>
#include <memory>

#include "base/files.h"
#include "base/last_error.h"
#include "base/text.h"
#include "drivers/table.h"
#include "runtime/settings.h"
#include "stream/op_cache.h"
#include "stream/wait.h"
#include "tools/dump/store.h"

namespace devhal {
namespace detail {
namespace {

std::atomic<bool> applied{false};
std::atomic<bool> errors_by_thread{false};

std::size_t parse_capacity(std::string_view text) {
  if (text == "default") return 0;
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || count < 1) {
    throw ValueError(
        concat("max_opqueue_num: ", quoted(text), " is not a count from 1 to ", INT_MAX));
  }
  return count;
}

/// Whether the text is `other` rather than `usual`, the default.
bool is_other(std::string_view key, std::string_view text, const char* usual, const char* other) {
  if (text != usual && text != other && text != "default") {
    throw ValueError(
        concat(key, ": ", quoted(text), " is not ", quoted(usual), " or ", quoted(other)));
  }
  return text == other;
}

void check_path(std::string_view path) {
  constexpr std::size_t kLongest = PATH_MAX - 64;
  if (path.find('\0') != path.npos || path.size() > kLongest) {
    throw ValueError(concat("dump_path: ", quoted(path), " is not a path"));
  }
  if (struct stat status{};
      stat(std::string(path).c_str(), &status) == 0 && !S_ISDIR(status.st_mode)) {
    throw ValueError(concat("dump_path: ", quoted(path), " is not a folder"));
  }
}

/// So that dumps stay where they were asked for when the program changes its directory.
std::string absolute(const std::string& path) {
  if (path.empty() || path[0] == '/') return path;
  const std::unique_ptr<char, void (*)(void*)> here(getcwd(nullptr, 0), std::free);
  return here ? concat(here.get(), "/", path) : "";
}

std::string dump_root(const Settings& settings) {
  if (settings.dump == DumpScene::disabled) return "";
  if (settings.dump_path && !settings.dump_path->empty()) return *settings.dump_path;
  const std::string cache = cache_folder();
  return cache.empty() ? "" : cache + "/dumps";
}

/// The environment counts even before any device is open.
void require_applied() {
  if (applied) return;
  const Unlocked unlocked;
  const std::lock_guard lock(settings_mutex());
  apply_op_settings(settings_for(Device()));
}

}  // namespace

bool set_op_setting(Settings& settings, std::string_view key, std::string_view text) {
  if (key == "max_opqueue_num") {
    settings.max_opqueue_num = parse_capacity(text);
  } else if (key == "err_msg_mode") {
    settings.err_msg_mode =
        is_other(key, text, "1", "0") ? ErrorScope::thread : ErrorScope::process;
  } else if (key == "dump") {
    const bool off = is_other("dump_scene", text, "lite_exception", "lite_exception:disable");
    settings.dump = off ? DumpScene::disabled : DumpScene::lite_exception;
  } else if (key == "dump_path") {
    check_path(text);
    settings.dump_path = text == "default" ? "" : text;
  } else {
    return false;
  }
  return true;
}

std::string anchor_dump_path(const std::string& text) {
  static auto* const known = new std::map<std::string, std::string>{{"default", "default"}};
  return known->try_emplace(text, absolute(text)).first->second;
}

bool has_op_settings(const Settings& settings) {
  return settings.max_opqueue_num || settings.err_msg_mode || settings.dump || settings.dump_path;
}

void check_op_settings(const Settings& settings) {
  if (const std::size_t count = settings.max_opqueue_num.value_or(0)) {
    parse_capacity(std::to_string(count));
  }
  check_path(settings.dump_path.value_or(""));
}

void overlay_op_settings(Settings& settings, const Settings& changes) {
  if (changes.max_opqueue_num) settings.max_opqueue_num = changes.max_opqueue_num;
  if (changes.err_msg_mode) settings.err_msg_mode = changes.err_msg_mode;
  if (changes.dump) settings.dump = changes.dump;
  if (changes.dump_path) settings.dump_path = absolute(*changes.dump_path);
}

void apply_op_settings(const Settings& settings) {
  const StartupSettings startup{.cached_ops = settings.max_opqueue_num.value_or(0),
                                .errors_by_thread = settings.err_msg_mode == ErrorScope::thread,
                                .dump_folder = dump_root(settings),
                                .chosen = has_op_settings(settings)};
  set_op_cache_capacity(startup.cached_ops != 0 ? startup.cached_ops : kDefaultOpCacheCapacity);
  errors_by_thread = startup.errors_by_thread;
  set_dump_root(startup.dump_folder);
  for (const DeviceType type : driver_types()) find_driver(type)->set_startup(startup);
  applied = true;
}

}  // namespace detail

OpCacheInfo op_cache_info() {
  detail::require_applied();
  return detail::op_cache_state();
}

std::optional<std::string> last_error() {
  detail::require_applied();
  return detail::errors_by_thread ? detail::last_error_of_thread()
                                  : detail::last_error_of_process();
}

}  // namespace devhal
