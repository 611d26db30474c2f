#include "drivers/ascend/startup.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <mutex>
#include <system_error>

#include "base/files.h"
#include "base/text.h"
#include "drivers/ascend/api/acl.h"
#include "drivers/common/fork_watch.h"

namespace devhal::detail::ascend {
namespace {

std::atomic<bool> has_started{false};

/// Makes a private folder for CANN's dumps, and returns what is wrong with it, or "". ACL refuses
/// to start over a folder that it cannot use.
std::string prepare_dump_folder(const std::string& path) {
  constexpr std::size_t kLongestPath = 512;
  if (path.size() > kLongestPath) return concat(path, ": longer than ", kLongestPath, " bytes");
  try {
    make_folders(path);
  } catch (const std::system_error& error) {
    return error.what();
  }
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return path + ": a link";
  if (status.st_uid != geteuid()) return path + ": owned by another user";
  if ((status.st_mode & ACCESSPERMS) != S_IRWXU) return path + ": its mode is not 0700";
  return access(path.c_str(), R_OK | W_OK) == 0 ? "" : path + ": not writable";
}

/// CANN's folder below ours, or "" for no dumps.
std::string choose_dump_folder(const std::string& root) {
  if (root.empty()) return "";
  std::string folder = concat(root, "/ascend-", geteuid());
  const std::string obstacle = prepare_dump_folder(folder);
  if (obstacle.empty()) return folder;
  std::fprintf(stderr,
               "devhal: warning: CANN was not asked for exception dumps (%s); mend that folder, "
               "or choose another dump_path.\n",
               obstacle.c_str());
  return "";
}

std::string as_json(const StartupSettings& settings) {
  std::string json = concat(R"({"err_msg_mode": ")", settings.errors_by_thread ? 0 : 1, "\"");
  if (settings.cached_ops != 0) {
    json += concat(R"(, "max_opqueue_num": ")", settings.cached_ops, "\"");
  }
  // ACL has no word for "disable", and with no path it dumps into the working directory.
  if (const std::string folder = choose_dump_folder(settings.dump_folder); !folder.empty()) {
    json += concat(R"(, "dump": {"dump_scene": "lite_exception", "dump_path": )",
                   json_string(folder), "}");
  }
  return json + "}\n";
}

acl::Result initialize_with(const std::string& json) {
  const acl::Api& api = acl::api();
  std::string temporary = environment("TMPDIR");
  if (access(temporary.c_str(), W_OK | X_OK) != 0) temporary = "/tmp";
  std::string folder;
  try {
    folder = make_unique_folder(temporary + "/devhal-");
    const std::string file = folder + "/aclinit.json";
    write_file(file, {json});
    const acl::Result result = api.aclInit.attempt(file.c_str());
    unlink(file.c_str());
    rmdir(folder.c_str());
    return result;
  } catch (const std::system_error& error) {
    rmdir(folder.c_str());
    throw DeviceError(concat("cannot write the settings for aclInit (", error.what(),
                             "); set TMPDIR to a folder with room"));
  }
}

}  // namespace

void start(const StartupSettings& settings) {
  refuse_after_fork();
  // Even an aclInit that fails, or is under way, may leave threads and locks that a child lacks.
  ForkWatch<acl::Api>::start();
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (has_started) return;
  const acl::Result result = initialize_with(as_json(settings));
  if (result != acl::Result::success && result != acl::Result::repeat_initialize) {
    acl::throw_failure("aclInit", result);
  }
  if (!acl::tolerate(result) && settings.chosen) {
    std::fputs(
        "devhal: warning: another library has already called aclInit, so CANN did not read "
        "max_opqueue_num, err_msg_mode or dump; they still govern devhal itself. To pass them on, "
        "use the Ascend device through devhal first.\n",
        stderr);
  }
  has_started = true;
}

bool started() { return has_started; }

bool spoiled_by_fork() { return ForkWatch<acl::Api>::spoiled(); }

void refuse_after_fork() {
  if (!spoiled_by_fork()) return;
  throw DeviceError(
      "aclInit was called before this process was forked, so AscendCL cannot work in the child; "
      "fork before the first use of an Ascend device, or start processes with the 'spawn' method");
}

}  // namespace devhal::detail::ascend
