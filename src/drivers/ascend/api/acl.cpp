#include "drivers/ascend/api/acl.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "core/driver.h"
#include "drivers/common/calls.h"
#include "drivers/common/signals.h"

namespace devhal::detail::ascend::acl {
namespace {

Library find_library() {
  constexpr std::array kNames = {"libascendcl.so", "libacl_rt.so"};
  // Two copies of CANN in one process would each think that it owned the devices.
  for (const char* name : kNames) {
    if (const auto library = Library::loaded(name)) return *library;
  }
  std::vector<std::string> folders = {"", "/usr/local/Ascend/cann/lib64/",
                                      "/usr/local/Ascend/ascend-toolkit/latest/lib64/"};
  if (const std::string home = environment("ASCEND_HOME_PATH"); !home.empty()) {
    folders.insert(folders.begin(), home + "/lib64/");
  }
  std::string reason;
  std::string places;
  for (const std::string& folder : folders) {
    places += concat(places.empty() ? "" : ", ", folder.empty() ? "the loader's path" : folder);
    for (const char* name : kNames) {
      std::string why;
      if (const auto library = Library::open(folder + name, &why)) return *library;
      // A file that is there, but lacks a library of its own, says the most.
      if (reason.empty() || !why.starts_with(folder + name)) reason = why;
    }
  }
  throw DeviceError(concat("CANN was not found (", reason, ") as ", kNames[0], " or ", kNames[1],
                           " in ", places,
                           "; install its toolkit and the Ascend driver, and source set_env.sh"));
}

Api load() {
  const SignalGuard signals;
  const Library library = find_library();
  Api api;
  DEVHAL_ACL_FUNCTIONS(DEVHAL_BIND_FUNCTION)
  library.bind(api.aclGetRecentErrMsg);
  library.bind(api.aclrtGetSocName);
  const std::string path = library.path();
  api.folder = path.substr(0, path.rfind('/') + 1);
  return api;
}

/// Faults of queued work and of the chip. A stream that stops on failure takes no more work.
bool ruins_device(Result code) {
  using enum Result;
  constexpr std::array kRanges = {
      std::pair{task_timeout, task_timeout},
      std::pair{device_aborted, stream_aborted},
      std::pair{lost_heartbeat, model_failed},
      std::pair{dma_failed, ai_cpu_exception},  // The AI Core's faults lie between.
      std::pair{vector_core_timeout, vector_core_trap},
      std::pair{ai_core_bad_read, vector_core_bad_write},
      std::pair{scheduler_timeout, scheduler_trap},
      std::pair{memory_fault, remote_fault},
  };
  return std::ranges::any_of(
      kRanges, [&](auto range) { return range.first <= code && code <= range.second; });
}

const char* advice(Result code) {
  using enum Result;
  switch (code) {
    case out_of_memory: return "the device is out of memory; free some, or lower memory_limit";
    case no_device: return "CANN sees no device; check npu-smi info and ASCEND_RT_VISIBLE_DEVICES";
    case out_of_events: return "the device has run out of events; drop some";
    case out_of_streams: return "the device has run out of streams; drop some";
    case no_kernel: return "CANN has no such kernel for this chip; check its kernel package";
    case no_opp_path: return "ASCEND_OPP_PATH is not set; source CANN's set_env.sh";
    case no_kernel_package:
      return "CANN's kernel package is missing; install the one for this chip";
    default: return nullptr;
  }
}

}  // namespace

const Api& api() {
  static const Api loaded = load();
  return loaded;
}

void throw_failure(const char* call, Result result) {
  std::string what = concat(call, " gave ACL error ", static_cast<int>(result));
  if (const char* remedy = advice(result)) what = concat(remedy, " (", what, ")");
  if (ruins_device(result)) {
    what += ": earlier work on this device, of any library, has faulted; restart the process";
  }
  // Under err_msg_mode "1" this text may include other threads' errors, so it is set apart.
  if (const char* recent = api().aclGetRecentErrMsg.attempt(); recent && *recent != '\0') {
    what += concat("\nCANN's recent messages: ", trimmed(recent));
  }
  if (ruins_device(result)) throw FatalDeviceError(what);
  if (result == Result::out_of_memory) throw_out_of_memory(what);
  throw DeviceError(what);
}

bool tolerate(Result result) {
  if (result != Result::success) api().aclGetRecentErrMsg.attempt();
  return result == Result::success;
}

}  // namespace devhal::detail::ascend::acl
