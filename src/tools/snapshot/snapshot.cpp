// Snapshots of the pools, on request and when one runs out of memory.

#include <unistd.h>

#include <atomic>
#include <mutex>
#include <system_error>

#include "base/files.h"
#include "base/lifecycle.h"
#include "base/text.h"
#include "base/unicode.h"
#include "devhal/memory.h"
#include "runtime/registry.h"
#include "runtime/settings.h"
#include "sharing/sharing.h"
#include "tools/sites/call_site.h"
#include "tools/snapshot/json.h"
#include "tools/snapshot/recorder.h"

namespace devhal {
namespace detail {
namespace {

constexpr std::size_t kUsualEvents = 1'000'000;

/// What is kept for an open device. The list of them only grows, and needs no lock.
struct Watched {
  const Device device;
  Watched* const next;
  Recorder recorder{current_site};
  std::string oom_snapshot = {};  ///< Under `paths_lock`.
};

constinit std::atomic<Watched*> watched{nullptr};
constinit SpinLock paths_lock;
HeldAcrossFork snapshot_across_fork(paths_lock);

Watched* find_watched(Device device) {
  Watched* each = watched.load(std::memory_order_acquire);
  while (each != nullptr && each->device != device) each = each->next;
  return each;
}

std::string take_snapshot(std::optional<Device> only, const std::string& error) {
  if (only && !only->is_host() && find_device(*only) == nullptr) require_counted(*only);
  if (find_device(DeviceType::cpu_shared) != nullptr) collect_shared();
  const Unlocked unlocked;
  std::vector<std::pair<Device, PoolContents>> pools;
  for (DeviceState* state : open_devices()) {
    if (only && *only != state->device()) continue;
    pools.emplace_back(state->device(),
                       find_watched(state->device())->recorder.contents_of(state->pool()));
  }
  return snapshot_json(pools, error);
}

/// Returns the line to add to the error's message.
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
    return "\nsnapshot: " + printable(file);
  } catch (const std::exception& obstacle) {
    return concat("\nno snapshot: ", printable(obstacle.what()));
  }
}

struct Snapshots final : Observer {
  Snapshots() noexcept : Observer({Topic::times}) {}

  void configured(std::optional<Device> device, const Settings& settings) override {
    if (!device) return;
    if (find_watched(*device) == nullptr) watched = new Watched{*device, watched};
    Watched& own = *find_watched(*device);
    std::string path = anchor_path(settings.oom_snapshot.value_or(""));
    std::size_t events = settings.memory_history.value_or(Settings::kDefaultLimit);
    if (events == Settings::kDefaultLimit) events = path.empty() ? 0 : 1;
    if (events != 0) set_active(true);  // First, so that the recording misses nothing.
    DeviceState* state = find_device(*device);
    own.recorder.set_limit(events == 1 ? kUsualEvents : events,
                           state != nullptr ? &state->pool() : nullptr);
    bool any = false;
    for (const Watched* each = watched; each != nullptr; each = each->next) {
      any = any || each->recorder.on();
    }
    set_active(any);
    const std::lock_guard lock(paths_lock);
    own.oom_snapshot.swap(path);
  }

  void pool_changed(Device device, PoolChange change, Address address, std::size_t bytes,
                    const PoolName& pool) noexcept override {
    find_watched(device)->recorder.note(change, address, bytes, pool);
  }

  void out_of_memory(Device device, std::size_t bytes, std::string& message) override {
    Watched& own = *find_watched(device);
    own.recorder.ran_out(bytes);
    std::unique_lock lock(paths_lock);
    const std::string path = own.oom_snapshot;
    lock.unlock();
    if (!path.empty()) message += snapshot_out_of_memory(path, message);
  }
} snapshots;

}  // namespace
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
    throw ValueError(
        concat("memory_snapshot: cannot write ", printable(path), ": ", error.code().message()));
  }
}

}  // namespace devhal
